package nemesis

import (
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/rig"
)

// partition cuts links between nodes. Clients still reach every node.
func partition(in injection) (string, func() bool) {
	shape, reset := pick(in.random, split, split, split, split, bridge, dropOutbound, dropInbound, repliesOnly), in.random.IntN(3) == 0
	if in.firstOfKind { // the surest way to two leaders at once
		shape, reset = split, false
	}
	if len(in.others) == 0 {
		shape = cutAll
	}
	detail, match := shape(in)
	if reset {
		detail += ", by reset"
	} else {
		detail += ", by black hole"
	}
	return detail, in.cluster.Impose(rig.Rule{Match: match, Reset: reset})
}

func crosses(f rig.Flow, from, to []*rig.Node) bool {
	return includes(from, f.From) && includes(to, f.To)
}

// split isolates the leader or makes halves, as the aim has it.
func split(in injection) (string, func(rig.Flow) bool) {
	return fmt.Sprintf("cut %s from %s", in.describe(in.targets), in.describe(in.others)),
		func(f rig.Flow) bool { return crosses(f, in.targets, in.others) || crosses(f, in.others, in.targets) }
}

// bridge makes two halves that each have a majority, through one shared node.
func bridge(in injection) (string, func(rig.Flow) bool) {
	nodes := slices.Concat(in.targets, in.others)
	middle := len(nodes) / 2
	in.targets, in.others = nodes[:middle], nodes[middle+1:]
	detail, match := split(in)
	return detail + ", bridged by " + in.describe(nodes[middle:middle+1]), match
}

func dropOutbound(in injection) (string, func(rig.Flow) bool) {
	return "one way: nothing leaves " + in.describe(in.targets),
		func(f rig.Flow) bool { return crosses(f, in.targets, in.others) }
}

func dropInbound(in injection) (string, func(rig.Flow) bool) {
	return "one way: nothing reaches " + in.describe(in.targets),
		func(f rig.Flow) bool { return crosses(f, in.others, in.targets) }
}

// noDialling is one-way as a stateful firewall is: replies get out.
func repliesOnly(in injection) (string, func(rig.Flow) bool) {
	return "one way: only replies leave " + in.describe(in.targets),
		func(f rig.Flow) bool { return !f.Reply && crosses(f, in.targets, in.others) }
}

func cutAll(injection) (string, func(rig.Flow) bool) {
	return "cut every link", func(rig.Flow) bool { return true }
}

// delay slows the targets' links, at times by more than an election timeout.
func delay(in injection) (string, func() bool) {
	by := between(in.random, 5*time.Millisecond, 60*time.Millisecond)
	if !in.firstOfKind && in.random.IntN(3) == 0 {
		by *= 8
	}
	return fmt.Sprintf("%v to and from %s", by, in.describe(in.targets)), in.cluster.Impose(rig.Rule{
		Match: func(f rig.Flow) bool { return includes(in.targets, f.From) || includes(in.targets, f.To) },
		Delay: by,
	})
}

func includes(nodes []*rig.Node, name string) bool {
	return slices.ContainsFunc(nodes, func(n *rig.Node) bool { return n.Name() == name })
}
