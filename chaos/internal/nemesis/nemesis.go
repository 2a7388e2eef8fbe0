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
func Run(runCtx context.Context, cfg Config) []history.Fault {
	ctx, cancel := context.WithTimeout(runCtx, cfg.Duration)
	defer cancel()
	var (
		began        = time.Now()
		skews        = new(skewStacks)
		running      sync.WaitGroup
		mu           sync.Mutex
		faults       []history.Fault
		exclusive    = make(chan struct{}, 1)
		repairFailed atomic.Bool
	)
	for _, planned := range schedule(cfg.Seed, cfg.Duration, cfg.Kinds) {
		if !clock.Sleep(ctx, planned.at-time.Since(began)) {
			break
		}
		running.Go(func() {
			if kindNamed(planned.kind).exclusive {
				// Only the first of a kind waits for its turn, even past the end, so that
				// each is used and no queue builds up.
				if !planned.firstOfKind && len(exclusive) > 0 {
					return
				}
				exclusive <- struct{}{}
				defer func() { <-exclusive }()
				if runCtx.Err() != nil || repairFailed.Load() {
					return
				}
			}
			in := injection{
				cluster: cfg.Cluster, clients: cfg.Clients, skews: skews, plannedFault: planned,
				random: rand.New(rand.NewPCG(planned.seed, 0)), runCtx: runCtx, repairFailed: &repairFailed,
			}
			in.chooseTargets(cfg.Leader())
			fault := history.Fault{Kind: planned.kind, Start: cfg.Now()}
			var heal func() bool
			fault.Detail, heal = kindNamed(planned.kind).start(in)
			if cfg.OnStart != nil {
				mu.Lock()
				cfg.OnStart(fault)
				mu.Unlock()
			}
			clock.Sleep(ctx, planned.at+planned.length-time.Since(began))
			fault.TookEffect = heal()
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

// aim is whom a fault is meant for.
type scope int

const (
	leader scope = iota
	// A minority spares the leader; a majority may hold it or not.
	minority
	majority
	everyone
)

// scene is all that a fault has to work with.
type injection struct {
	plannedFault
	cluster *rig.Cluster
	clients []*clock.Clock
	skews   *skewStacks
	random  *rand.Rand
	// alive outlasts the time for faults, and ends if the run is interrupted.
	runCtx context.Context
	// unrepaired is set once a member could not be brought back.
	repairFailed *atomic.Bool

	leader string
	// targets and others together are all the nodes.
	targets, others []*rig.Node
}

// choose picks the targets. It draws the same numbers whoever leads, so that the
// rest of the fault follows from the seed alone.
func (in *injection) chooseTargets(leading string) {
	nodes := in.cluster.Nodes()
	in.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	place := func(to int) {
		if i := slices.IndexFunc(nodes, func(n *rig.Node) bool { return n.Name() == leading }); i >= 0 {
			nodes[i], nodes[to] = nodes[to], nodes[i]
		}
	}
	count := len(nodes)
	switch in.scope {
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
	in.leader, in.targets, in.others = leading, nodes[:count], nodes[count:]
}

// describe names nodes for a reader.
func (in injection) describe(nodes []*rig.Node) string {
	var names []string
	for _, n := range nodes {
		name := n.Name()
		if name == in.leader {
			name += " (leader)"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
