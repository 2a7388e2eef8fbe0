package nemesis

import (
	"slices"
)

// kind is one kind of fault.
type kind struct {
	name string
	// start causes the fault. heal ends it, and reports whether it was seen to
	// take effect.
	start func(injection) (detail string, heal func() (took bool))
	// scopes are picked from with equal chances, so one that is repeated is likelier.
	// The first fault of the kind always uses scopes[0].
	scopes []scope
	// weight is how often the kind is picked, relative to the others.
	weight int
	// mild is whether the cluster usually goes on serving during the fault.
	mild bool
	// exclusive is whether the fault may destroy a member's data. Only one such fault
	// runs at a time, since two could destroy every copy of a committed entry.
	exclusive bool
	// solo is whether the fault runs alone, for as long as it takes, while the schedule
	// stands still. Its verdict depends on which members can be reached, which any other
	// fault would change.
	solo bool
	// halts is whether the cluster must halt, and then be resumed.
	halts bool
}

// kinds lists the faults in the order of their first use. The order and the weights are
// part of what a seed means, so a new kind must leave the others in their order. A mild
// kind needs one after it that is not, whose time it shares.
//
// The rig gives the first leader longer timers than the other nodes. Faults that leave
// its process alive come first, so that it is deposed while it still has the windows of
// its first term in memory.
func kinds() []kind {
	mostlyLeader := []scope{leader, leader, leader, leader, minority, minority, majority, everyone}
	return []kind{
		{name: "clock", start: skewClocks, scopes: []scope{leader, minority, majority, everyone}, weight: 2, mild: true},
		{name: "delay", start: delay, scopes: mostlyLeader, weight: 1, mild: true},
		{name: "partition", start: partition, scopes: mostlyLeader, weight: 3},
		{name: "pause", start: pause, scopes: mostlyLeader, weight: 2},
		{name: "date", start: jumpDate, scopes: []scope{majority, everyone}, weight: 2, mild: true},
		{name: "disk-stall", start: stallDisk, scopes: mostlyLeader, weight: 1},
		{name: "restart", start: restart, scopes: mostlyLeader, weight: 1},
		{name: "kill", start: kill, scopes: mostlyLeader, weight: 1},
		{name: "power", start: cutPower, scopes: []scope{everyone, majority, majority, leader, minority}, weight: 1},
		{name: "disk-full", start: fillDisk, scopes: mostlyLeader, weight: 1},
		{name: "member", start: changeMembers, scopes: []scope{leader, minority}, weight: 1, exclusive: true},
		{name: "wipe", start: wipe, scopes: []scope{leader, minority}, weight: 1, exclusive: true},
		{name: "corrupt", start: corrupt, scopes: []scope{leader, minority}, weight: 1, exclusive: true},
		{name: "copy", start: startCopies, scopes: []scope{everyone, leader, minority}, weight: 1, solo: true},
		{name: "rewind", start: rewindOne, scopes: []scope{leader, minority}, weight: 1, solo: true},
		{name: "rewind-majority", start: rewindMajority, scopes: []scope{leader, minority}, weight: 1, solo: true, halts: true},
		{name: "rewind-all", start: rewindAll, scopes: []scope{leader, minority}, weight: 1, solo: true, halts: true},
		{name: "fork", start: fork, scopes: []scope{leader, minority}, weight: 1, solo: true, halts: true},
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

// Halts reports whether a fault of the named kind halts the cluster.
func Halts(name string) bool { return kindNamed(name).halts }

func kindNamed(name string) kind { return kinds()[slices.Index(Kinds(), name)] }

// kill ends processes with SIGKILL. The kernel keeps what they wrote, synced or not.
func kill(in injection) (string, func() bool) {
	return "SIGKILL " + in.describe(in.targets), healWith(in.cluster.Kill(in.targets))
}

// restart stops nodes with SIGTERM, as an operator does, so that a leader hands over.
func restart(in injection) (string, func() bool) {
	return "SIGTERM " + in.describe(in.targets), healWith(in.cluster.Terminate(in.targets))
}

// pause freezes processes, so that a leader wakes up believing that it still leads.
func pause(in injection) (string, func() bool) {
	return "SIGSTOP " + in.describe(in.targets), healWith(in.cluster.Pause(in.targets))
}

// cutPower kills nodes and also loses what they had not synced, which kill never does.
func cutPower(in injection) (string, func() bool) {
	detail := "cut power to " + in.describe(in.targets)
	restart, err := in.cluster.CutPower(in.targets)
	return detail + errorSuffix(err), healWith(restart, err == nil)
}

// stallDisk holds up the nodes' writes, but not for so long that a node exits over it.
func stallDisk(in injection) (string, func() bool) {
	return "stall the disk of " + in.describe(in.targets), in.cluster.StallDisks(in.targets, in.length)
}

// fillDisk fails the nodes' writes. Each must exit, and serve again once there is room.
func fillDisk(in injection) (string, func() bool) {
	return "no room on " + in.describe(in.targets), in.cluster.FillDisks(in.targets)
}

// errorSuffix returns text to append to a fault's detail if the rig failed to cause the
// fault, or "".
func errorSuffix(err error) string {
	if err == nil {
		return ""
	}
	return " (failed: " + err.Error() + ")"
}

// healWith returns the heal function of a fault for which it is known from the start
// whether it took effect.
func healWith(undo func(), took bool) func() bool {
	return func() bool {
		undo()
		return took
	}
}
