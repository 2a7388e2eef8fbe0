// Package nemesis does the harm: it draws a schedule of faults from a seed, and
// starts and heals each on time. A kind of fault is one file and one line of [kinds].
package nemesis

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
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

func kindNamed(name string) kind { return kinds()[slices.Index(Kinds(), name)] }

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
