package nemesis

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/rig"
)

// aim is whom a fault is meant for.
type aim int

const (
	leader aim = iota
	// A minority spares the leader; a majority may hold it or not.
	minority
	majority
	everyone
)

// scene is all that a fault has to work with.
type scene struct {
	step
	cluster *rig.Cluster
	clients []*clock.Clock
	skews   *skews
	random  *rand.Rand
	// alive outlasts the time for faults, and ends if the run is interrupted.
	alive context.Context
	// unrepaired is set once a member could not be brought back.
	unrepaired *atomic.Bool

	leader string
	// targets and others together are all the nodes.
	targets, others []*rig.Node
}

// choose picks the targets. It draws the same numbers whoever leads, so that the
// rest of the fault follows from the seed alone.
func (s *scene) choose(leading string) {
	nodes := s.cluster.Nodes()
	s.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	place := func(to int) {
		if i := slices.IndexFunc(nodes, func(n *rig.Node) bool { return n.Name() == leading }); i >= 0 {
			nodes[i], nodes[to] = nodes[to], nodes[i]
		}
	}
	count := len(nodes)
	switch s.aim {
	case leader:
		place(0)
		count = 1
	case minority:
		place(len(nodes) - 1)
		count = max(1, (len(nodes)-1)/2)
	case majority:
		count = len(nodes)/2 + 1
	case everyone:
	}
	s.leader, s.targets, s.others = leading, nodes[:count], nodes[count:]
}

// describe names nodes for a reader.
func (s scene) describe(nodes []*rig.Node) string {
	var names []string
	for _, n := range nodes {
		name := n.Name()
		if name == s.leader {
			name += " (leader)"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

// failure is the end of the detail of a fault that the harness may have failed to cause.
func failure(err error) string {
	if err == nil {
		return ""
	}
	return " (failed: " + err.Error() + ")"
}

func has(nodes []*rig.Node, name string) bool {
	return slices.ContainsFunc(nodes, func(n *rig.Node) bool { return n.Name() == name })
}

// healing is the heal function of a fault whose effect was seen at its start.
func healing(undo func(), took bool) func() bool {
	return func() bool {
		undo()
		return took
	}
}
