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
	// A silent split is the surest way to have two leaders at once.
	if in.firstOfKind {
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

// split cuts the links between the targets and the others, in both directions.
func split(in injection) (string, func(rig.Flow) bool) {
	return fmt.Sprintf("cut %s from %s", in.describe(in.targets), in.describe(in.others)),
		func(f rig.Flow) bool { return crosses(f, in.targets, in.others) || crosses(f, in.others, in.targets) }
}

// bridge cuts two halves apart, but leaves one node connected to both. With that node,
// either half can make a majority.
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

// repliesOnly acts like a stateful firewall: the targets can reply on connections that
// others have opened, but nothing that they send on their own connections arrives.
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
