// Package nemesis does the harm: it draws a schedule of faults from a seed, and
// starts and heals each on time. A kind of fault is one file and one line of [kinds].
package nemesis

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/rig"
)

// Config describes the faults of one run.
type Config struct {
	Cluster  *rig.Cluster
	Seed     uint64
	Duration time.Duration
	// Kinds are the names, from [Kinds], of the faults to use.
	Kinds []string
	// Clients are the clocks of the clients.
	Clients []*clock.Clock
	// Leader returns the name of the leader of the highest term seen, or "".
	Leader func() string
	// Now is the history's clock.
	Now func() time.Duration
	// OnStart, unless nil, is told of each fault as it starts, one at a time.
	OnStart func(history.Fault)
}

// Run causes faults for cfg.Duration, or until alive ends. It returns them in
// order of their start, with all healed and every node started.
func Run(alive context.Context, cfg Config) []history.Fault {
	ctx, cancel := context.WithTimeout(alive, cfg.Duration)
	defer cancel()
	var (
		began      = time.Now()
		skews      = new(skews)
		running    sync.WaitGroup
		mu         sync.Mutex
		faults     []history.Fault
		turn       = make(chan struct{}, 1)
		unrepaired atomic.Bool
	)
	for _, s := range schedule(cfg.Seed, cfg.Duration, cfg.Kinds) {
		if !sleep(ctx, s.at-time.Since(began)) {
			break
		}
		running.Go(func() {
			if kindNamed(s.kind).exclusive {
				// Only the first of a kind waits for its turn, even past the end, so that
				// each is used and no queue builds up.
				if !s.opening && len(turn) > 0 {
					return
				}
				turn <- struct{}{}
				defer func() { <-turn }()
				if alive.Err() != nil || unrepaired.Load() {
					return
				}
			}
			scene := scene{
				cluster: cfg.Cluster, clients: cfg.Clients, skews: skews, step: s, random: rand.New(rand.NewPCG(s.seed, 0)),
				alive: alive, unrepaired: &unrepaired,
			}
			scene.choose(cfg.Leader())
			fault := history.Fault{Kind: s.kind, Start: cfg.Now()}
			var heal func() bool
			fault.Detail, heal = kindNamed(s.kind).start(scene)
			if cfg.OnStart != nil {
				mu.Lock()
				cfg.OnStart(fault)
				mu.Unlock()
			}
			sleep(ctx, s.at+s.length-time.Since(began))
			fault.Took = heal()
			fault.End = cfg.Now()
			mu.Lock()
			defer mu.Unlock()
			faults = append(faults, fault)
		})
	}
	<-ctx.Done()
	running.Wait()
	cfg.Cluster.Revive()
	slices.SortFunc(faults, func(a, b history.Fault) int { return cmp.Compare(a.Start, b.Start) })
	return faults
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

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
