package sim

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/internal/budget"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the tests that take seeds")
	seedCount = flag.Uint64("seeds", 0, "how many seeds each of them runs (default: a few)")
)

const (
	// fewSeeds is how many seeds a test runs by default, and fewerSeeds how many one with an
	// archive does, since those take longer.
	fewSeeds, fewerSeeds = 6, 2
	// manyLeaps are all but sure to include one during which the other faults let the cluster serve.
	manyLeaps = 10
	// faultTime is how long the faults of one seed go on.
	faultTime = 8 * time.Second
	// recoveryBound is how long a majority may take to commit, or a member to catch
	// up, once the faults are over. It allows for a few timeouts in a row.
	recoveryBound = 10 * time.Second
)

// totals is what all seeds have done.
type totals struct {
	seeds, messageFaults, otherFaults, terms, snapshots, operations, ids atomic.Int64
	// leaps counts the seeds that put all nodes' clocks years ahead, whatever faults they drew.
	leaps atomic.Int64

	mu       sync.Mutex
	coverage check.Coverage
	// covered counts the seeds in which a period turned and closed, and that drew on series of every
	// mode, on shards and on the ledger.
	covered int64
}

// add counts one seed.
func (sum *totals) add(result check.Result, nemeses ...*nemesis) {
	sum.seeds.Add(1)
	sum.cover(result.Coverage)
	sum.operations.Add(result.Operations)
	sum.ids.Add(result.IDs)
	for _, nem := range nemeses {
		sum.messageFaults.Add(nem.messageFaults.Load())
		sum.otherFaults.Add(nem.otherFaults.Load())
		sum.snapshots.Add(int64(nem.snapshotsSent(nem.members...)))
		_, term := nem.lastElected()
		sum.terms.Add(int64(term) - 1) // the first term has no leader
	}
}

func (sum *totals) cover(c check.Coverage) {
	sum.mu.Lock()
	defer sum.mu.Unlock()
	sum.coverage.Add(c)
	if min(c.UniqueSeries, c.OrderedSeries, c.GaplessSeries, c.Turned, c.Closed, c.LedgerRows) > 0 && c.ShardedIDs > 0 {
		sum.covered++
	}
}

func countIf(total *atomic.Int64, shown bool) {
	if shown {
		total.Add(1)
	}
}

// runSeeds runs test for each seed that the flags ask for, or else for a few.
func runSeeds(t *testing.T, few uint64, test func(*simulation, *totals)) {
	t.Parallel()
	var sum totals
	t.Cleanup(func() {
		t.Logf("%d seeds: %d faults on messages, %d other faults, %d terms, %d snapshots sent, %d operations, %d IDs",
			sum.seeds.Load(), sum.messageFaults.Load(), sum.otherFaults.Load(), sum.terms.Load(), sum.snapshots.Load(), sum.operations.Load(), sum.ids.Load())
		t.Logf("series, shards and the ledger were covered in %d seeds: %+v", sum.covered, sum.coverage)
		if seeds := sum.seeds.Load(); seeds >= fewSeeds && fewSeeds*sum.covered < seeds {
			t.Error("too few seeds covered series, shards and the ledger for a pass to mean anything")
		}
		if sum.leaps.Load() >= manyLeaps && sum.coverage.YearsAhead == 0 {
			t.Error("no number was issued while cluster time was years ahead")
		}
		if seeds := sum.seeds.Load(); seeds >= fewSeeds && (sum.messageFaults.Load() < 10*seeds || sum.otherFaults.Load() < seeds || sum.terms.Load() < 2*seeds) {
			t.Error("the faults did too little for a pass to mean anything")
		}
	})
	name := t.Name()
	for i := range cmp.Or(*seedCount, few) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulateSeed(t, seed, func(sim *simulation) { test(sim, &sum) })
			if t.Failed() {
				t.Logf("to try the same faults again: go test ./chaos/sim -run %s -seed %d -seeds 1 -count 20", name, seed)
			}
		})
	}
}

// TestSeeds runs the chaos suite's workload under random faults, and its checkers on
// the history. Odd seeds have three nodes, and even ones five. Half of each check tokens, and
// so have tenants with shares. In every third seed, cluster time leaps ahead by years.
func TestSeeds(t *testing.T) { runSeeds(t, fewSeeds, runSeed) }

func runSeed(sim *simulation, sum *totals) {
	random := sim.random(0)
	if sim.seed%4 < 2 {
		sim.token = adminSecret
	}
	sim.calendar.SkipToYearEnd()
	nodes := sim.start(5-2*int(sim.seed%2), randomSettings(random))
	sim.init(nodes)
	sim.createCounters(nodes)

	run := sim.startLoad(nodes, workload.Config{})
	nem := newNemesis(sim, nodes, random, run.load.Clocks())
	var beside sync.WaitGroup
	if sim.seed%3 == 0 {
		sum.leaps.Add(1)
		years := time.Duration(1+random.IntN(20)) * 365 * clock.Day
		after, leap := between(random, time.Millisecond, faultTime/2), nem.skew(nodes, clock.Skew{Offset: years}, 3*time.Second)
		beside.Go(func() {
			time.Sleep(after)
			leap()
		})
	}
	nem.run(faultTime)
	beside.Wait()
	run.Duration = run.now()

	// As soon as the faults end, a minority is taken away. The rest must commit without
	// it, whatever state the faults left them in.
	var undos []func()
	for _, n := range nem.pick(len(nodes) / 2) {
		undos = append(undos, anyOf(random, crashed, (*node).cutPower, (*node).pause, (*node).freeze, sim.isolate)(n))
	}
	sim.within(recoveryBound, "a commit by a bare majority", func() { sim.next("gapless") })
	for _, undo := range undos {
		undo()
	}
	_, result := run.finish(nodes)
	sim.wantNoFalseAlarm()
	sum.add(result, nem)
}

// randomSettings chooses the nodes' settings. In half the seeds the first leader's
// timers are several times longer than the others', so that two leaders overlap.
func randomSettings(random *rand.Rand) func(*node) {
	unequal := random.IntN(2) == 0
	return func(n *node) {
		n.config.MemoryBudget = budget.MinBytes // which the workload can fill
		n.config.SnapshotEvery = 4 + random.Uint64N(60)
		switch {
		case unequal && n.name == "n1":
			n.config.ElectionTimeout = 1500 * time.Millisecond
		case unequal:
			n.config.ElectionTimeout = between(random, 200*time.Millisecond, 300*time.Millisecond)
		}
	}
}
