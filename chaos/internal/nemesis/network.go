package nemesis

import (
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/rig"
)

// partition cuts links between nodes. Clients still reach every node.
func partition(s scene) (string, func() bool) {
	shape, reset := pick(s.random, split, split, split, split, bridge, mute, deaf, noDialling), s.random.IntN(3) == 0
	if s.opening { // the surest way to two leaders at once
		shape, reset = split, false
	}
	if len(s.others) == 0 {
		shape = shatter
	}
	detail, match := shape(s)
	if reset {
		detail += ", by reset"
	} else {
		detail += ", by black hole"
	}
	return detail, s.cluster.Impose(rig.Rule{Match: match, Reset: reset})
}

func crosses(f rig.Flow, from, to []*rig.Node) bool { return has(from, f.From) && has(to, f.To) }

// split isolates the leader or makes halves, as the aim has it.
func split(s scene) (string, func(rig.Flow) bool) {
	return fmt.Sprintf("cut %s from %s", s.describe(s.targets), s.describe(s.others)),
		func(f rig.Flow) bool { return crosses(f, s.targets, s.others) || crosses(f, s.others, s.targets) }
}

// bridge makes two halves that each have a majority, through one shared node.
func bridge(s scene) (string, func(rig.Flow) bool) {
	nodes := slices.Concat(s.targets, s.others)
	middle := len(nodes) / 2
	s.targets, s.others = nodes[:middle], nodes[middle+1:]
	detail, match := split(s)
	return detail + ", bridged by " + s.describe(nodes[middle:middle+1]), match
}

func mute(s scene) (string, func(rig.Flow) bool) {
	return "one way: nothing leaves " + s.describe(s.targets),
		func(f rig.Flow) bool { return crosses(f, s.targets, s.others) }
}

func deaf(s scene) (string, func(rig.Flow) bool) {
	return "one way: nothing reaches " + s.describe(s.targets),
		func(f rig.Flow) bool { return crosses(f, s.others, s.targets) }
}

// noDialling is one-way as a stateful firewall is: replies get out.
func noDialling(s scene) (string, func(rig.Flow) bool) {
	return "one way: only replies leave " + s.describe(s.targets),
		func(f rig.Flow) bool { return !f.Reply && crosses(f, s.targets, s.others) }
}

func shatter(scene) (string, func(rig.Flow) bool) {
	return "cut every link", func(rig.Flow) bool { return true }
}

// delay slows the targets' links, at times by more than an election timeout.
func delay(s scene) (string, func() bool) {
	by := between(s.random, 5*time.Millisecond, 60*time.Millisecond)
	if !s.opening && s.random.IntN(3) == 0 {
		by *= 8
	}
	return fmt.Sprintf("%v to and from %s", by, s.describe(s.targets)), s.cluster.Impose(rig.Rule{
		Match: func(f rig.Flow) bool { return has(s.targets, f.From) || has(s.targets, f.To) },
		Delay: by,
	})
}

func has(nodes []*rig.Node, name string) bool {
	return slices.ContainsFunc(nodes, func(n *rig.Node) bool { return n.Name() == name })
}
