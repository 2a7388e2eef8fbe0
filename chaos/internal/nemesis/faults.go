package nemesis

import (
	"slices"
)

// kind is one kind of fault.
type kind struct {
	name string
	// start causes the fault. heal ends it, and reports whether it was seen to
	// take effect.
	start func(scene) (detail string, heal func() (took bool))
	// aims are drawn from evenly; the first is for the first fault of the kind.
	aims []aim
	// weight is how often the kind is drawn, relative to the others.
	weight int
	// mild is whether the cluster usually serves right through it.
	mild bool
	// exclusive is whether it may destroy a member, which only one fault at a time may do.
	exclusive bool
}

// kinds lists the faults in the order of their first use. Those that spare the
// process come first, while the slow node leads and remembers its first term.
func kinds() []kind {
	mostlyLeader := []aim{leader, leader, leader, leader, minority, minority, majority, everyone}
	return []kind{
		{name: "clock", start: skewClocks, aims: []aim{leader, minority, majority, everyone}, weight: 2, mild: true},
		{name: "delay", start: delay, aims: mostlyLeader, weight: 1, mild: true},
		{name: "partition", start: partition, aims: mostlyLeader, weight: 3},
		{name: "pause", start: pause, aims: mostlyLeader, weight: 2},
		{name: "disk-stall", start: stallDisk, aims: mostlyLeader, weight: 1},
		{name: "restart", start: restart, aims: mostlyLeader, weight: 1},
		{name: "kill", start: kill, aims: mostlyLeader, weight: 1},
		{name: "power", start: power, aims: []aim{everyone, majority, majority, leader, minority}, weight: 1},
		{name: "disk-full", start: fillDisk, aims: mostlyLeader, weight: 1},
		{name: "member", start: changeMembers, aims: []aim{leader, minority}, weight: 1, exclusive: true},
		{name: "wipe", start: wipe, aims: []aim{leader, minority}, weight: 1, exclusive: true},
		{name: "corrupt", start: corrupt, aims: []aim{leader, minority}, weight: 1, exclusive: true},
	}
}

// Kinds returns the names of all kinds of fault.
func Kinds() []string {
	var names []string
	for _, k := range kinds() {
		names = append(names, k.name)
	}
	return names
}

func kindNamed(name string) kind { return kinds()[slices.Index(Kinds(), name)] }

// kill ends processes without warning. What they wrote survives, synced or not.
func kill(s scene) (string, func() bool) {
	return "SIGKILL " + s.describe(s.targets), healing(s.cluster.Kill(s.targets))
}

// restart stops nodes as an operator does, so that a leader hands over.
func restart(s scene) (string, func() bool) {
	return "SIGTERM " + s.describe(s.targets), healing(s.cluster.Terminate(s.targets))
}

// pause freezes processes, so that a leader wakes up believing that it leads.
func pause(s scene) (string, func() bool) {
	return "SIGSTOP " + s.describe(s.targets), healing(s.cluster.Pause(s.targets))
}

// power loses all that the nodes had not synced, which a kill never does.
func power(s scene) (string, func() bool) {
	detail := "cut power to " + s.describe(s.targets)
	restart, err := s.cluster.CutPower(s.targets)
	return detail + failure(err), healing(restart, err == nil)
}

// stallDisk holds up the nodes' writes, for less than the time after which they would exit.
func stallDisk(s scene) (string, func() bool) {
	return "stall the disk of " + s.describe(s.targets), s.cluster.StallDisks(s.targets, s.length)
}

// fillDisk fails the nodes' writes. Each must exit, and serve again once there is room.
func fillDisk(s scene) (string, func() bool) {
	return "no room on " + s.describe(s.targets), s.cluster.FillDisks(s.targets)
}

// failure is the end of the detail of a fault that the harness may have failed to cause.
func failure(err error) string {
	if err == nil {
		return ""
	}
	return " (failed: " + err.Error() + ")"
}

// healing is the heal function of a fault whose effect was seen at its start.
func healing(undo func(), took bool) func() bool {
	return func() bool {
		undo()
		return took
	}
}
