// Package nemesis injects the faults of a chaos run. It derives a schedule from a seed
// (schedule.go), and starts and heals each fault on time ([Run]).
//
// The seed fixes the kind, time and length of every fault. Which nodes a fault hits
// also depends on which one leads at that moment.
//
// A kind of fault is one function and one line of [kinds]. faults.go has that table and
// the faults on processes and disks, network.go those on links, clock.go those on
// clocks, and membership.go those that destroy a member and must then repair the
// cluster. copy.go starts copies of members, rewind.go puts their disks back, and
// resume.go deals with the halt that may follow. await.go has the waits that they share.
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
	"github.com/idraft/idraft/chaos/internal/workload"
)

// Config describes the faults of one run.
type Config struct {
	Cluster  *rig.Cluster
	Seed     uint64
	Duration time.Duration
	// Kinds are the names, from [Kinds], of the faults to use.
	Kinds []string
	// Load is the callers: faults skew their clocks, and may hold them back.
	Load *workload.Workload
	// Leader returns the name of the leader of the highest term seen, or "".
	Leader func() string
	// ForgetLeader is called when terms may have gone back.
	ForgetLeader func()
	// Now is the history's clock.
	Now func() time.Duration
	// OnStart, unless nil, is told of each fault as it starts, one at a time.
	OnStart func(history.Fault)
}

// Run causes faults for cfg.Duration, or until runCtx ends. When it returns, all faults
// are healed and every node has been started. It returns the faults in order of their
// start, and the rewinds among them.
func Run(runCtx context.Context, cfg Config) (faults []history.Fault, rewinds []history.Rewind) {
	ctx, cancel := context.WithTimeout(runCtx, cfg.Duration)
	defer cancel()
	var (
		// began is the zero of the schedule. Each solo fault moves it on.
		began        = time.Now()
		skews        = new(skewStacks)
		running      sync.WaitGroup
		mu           sync.Mutex
		exclusive    = make(chan struct{}, 1)
		repairFailed atomic.Bool
	)
	inject := func(planned plannedFault, healAt time.Time) {
		in := injection{
			cluster: cfg.Cluster, load: cfg.Load, skews: skews, plannedFault: planned,
			random: rand.New(rand.NewPCG(planned.seed, 0)), runCtx: runCtx, repairFailed: &repairFailed,
			now: cfg.Now, forgetLeader: cfg.ForgetLeader, rewinds: &rewinds,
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
		clock.Sleep(ctx, time.Until(healAt))
		fault.TookEffect = heal()
		fault.End = cfg.Now()
		mu.Lock()
		defer mu.Unlock()
		faults = append(faults, fault)
	}
	for _, planned := range schedule(cfg.Seed, cfg.Duration, cfg.Kinds) {
		k, due := kindNamed(planned.kind), began.Add(planned.at)
		clock.Sleep(ctx, time.Until(due))
		if k.solo {
			// The first of each kind runs even past the end of the schedule, so that
			// every kind is used.
			running.Wait()
			if runCtx.Err() == nil && !repairFailed.Load() && (planned.firstOfKind || ctx.Err() == nil) {
				inject(planned, due)
			}
			began = began.Add(time.Since(due))
			continue
		}
		if ctx.Err() != nil {
			continue
		}
		running.Go(func() {
			if k.exclusive {
				// If another exclusive fault is under way, this one is dropped, so that
				// no queue builds up. The first of each kind waits instead, even past
				// the end of the schedule, so that every kind is used.
				if !planned.firstOfKind && len(exclusive) > 0 {
					return
				}
				exclusive <- struct{}{}
				defer func() { <-exclusive }()
				if runCtx.Err() != nil || repairFailed.Load() {
					return
				}
			}
			inject(planned, due.Add(planned.length))
		})
	}
	<-ctx.Done()
	running.Wait()
	cfg.Cluster.Revive()
	slices.SortFunc(faults, func(a, b history.Fault) int { return cmp.Compare(a.Start, b.Start) })
	return faults, rewinds
}

// scope says which nodes a fault hits.
type scope int

const (
	leader scope = iota
	// A minority never includes the leader. A majority may or may not.
	minority
	majority
	everyone
)

// injection is one fault as it is carried out: its plan, its targets, and the parts of
// the run that it may act on.
type injection struct {
	plannedFault
	cluster *rig.Cluster
	load    *workload.Workload
	skews   *skewStacks
	random  *rand.Rand
	// runCtx ends only if the run is interrupted, so that a repair can go on after the
	// time for faults is over.
	runCtx context.Context
	// repairFailed is set once a member could not be brought back. No further exclusive
	// or solo fault starts after that.
	repairFailed *atomic.Bool
	now          func() time.Duration
	forgetLeader func()
	// rewinds needs no lock, since only solo faults add to it.
	rewinds *[]history.Rewind

	// leader is the name of the node that led when the fault started, or "".
	leader string
	// targets and others together are all the nodes.
	targets, others []*rig.Node
}

// chooseTargets splits the nodes into targets and others. It consumes the same random
// numbers whichever node leads, so that the rest of the fault depends on the seed
// alone.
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

// describe lists the names of nodes for a fault's detail, and marks the leader.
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
