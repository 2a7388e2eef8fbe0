package sim

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/internal/must"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestSeeds and TestRandomRewinds")
	seedCount = flag.Uint64("seeds", 6, "how many seeds each of them runs")
)

const (
	// faultTime is how long the faults of one seed go on.
	faultTime = 8 * time.Second
	// recoveryBound is how long a majority may take to commit, or a member to catch
	// up, once the faults are over. It allows for a few timeouts in a row.
	recoveryBound = 10 * time.Second
)

// totals is what all seeds have done.
type totals struct{ seeds, messageFaults, otherFaults, terms, snapshots, operations, ids atomic.Int64 }

// TestSeeds runs the chaos suite's workload under random faults, and its checkers on
// the history. Odd seeds have three nodes, and even ones five.
func TestSeeds(t *testing.T) {
	t.Parallel()
	var sum totals
	t.Cleanup(func() {
		t.Logf("%d seeds: %d faults on messages, %d other faults, %d terms, %d snapshots sent, %d operations, %d IDs",
			sum.seeds.Load(), sum.messageFaults.Load(), sum.otherFaults.Load(), sum.terms.Load(), sum.snapshots.Load(), sum.operations.Load(), sum.ids.Load())
		if seeds := sum.seeds.Load(); seeds >= 4 && (sum.messageFaults.Load() < 10*seeds || sum.otherFaults.Load() < seeds || sum.terms.Load() < 2*seeds) {
			t.Error("the faults did too little for a pass to mean anything")
		}
	})
	for i := range *seedCount {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulateSeed(t, seed, func(sim *simulation) { runSeed(sim, &sum) })
			if t.Failed() {
				t.Logf("to try the same faults again: go test ./chaos/sim -run Seeds -seed %d -seeds 1 -count 20", seed)
			}
		})
	}
}

func runSeed(sim *simulation, sum *totals) {
	random := sim.random(0)
	nodes := sim.start(5-2*int(sim.seed%2), randomSettings(random))
	sim.init(nodes)
	sim.createCounters(nodes)

	dir := sim.TempDir()
	recorder, err := history.NewRecorder(dir)
	must.Succeed(sim, err)
	clients := sim.config(application, nodes...)
	clients.PinEndpoints, clients.Timeout = false, 0
	load, err := workload.New(context.Background(), workload.Config{Client: clients, Seed: sim.seed, Duration: faultTime, Recorder: recorder, Simulated: true})
	must.Succeed(sim, err)
	defer load.Close()

	nem := newNemesis(sim, random, load.Clocks())
	nem.run(faultTime)
	run := history.Run{Seed: sim.seed, Duration: recorder.Now(), Complete: true}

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
	load.Stop()
	sim.awaitCaughtUp(recoveryBound, nodes)

	load.Describe(&run)
	run.Nodes = names(nodes)
	run.FinalStates = load.Finish(sim.Context(), run.Nodes)
	hash := sim.awaitCaughtUp(recoveryBound, nodes)
	for i := range run.FinalStates {
		run.FinalStates[i].StateHash = hash
	}
	must.Succeed(sim, recorder.Close(run))
	h, err := history.Load(dir)
	must.Succeed(sim, err)
	result := check.History(h)
	for _, v := range result.Violations {
		sim.Errorf("%s is broken on %s, %d times: %s", v.Rule, v.Sequence, v.Count, v.Summary)
	}
	sim.wantNoFalseAlarm()

	_, term := sim.lastLeader()
	sum.seeds.Add(1)
	sum.messageFaults.Add(nem.messageFaults.Load())
	sum.otherFaults.Add(nem.otherFaults.Load())
	sum.terms.Add(int64(term) - 1) // the first term has no leader
	sum.snapshots.Add(int64(sim.snapshotsSent(nodes...)))
	sum.operations.Add(result.Operations)
	sum.ids.Add(result.IDs)
}

// randomSettings chooses the nodes' settings. In half the seeds the first leader's
// timers are several times longer than the others', so that two leaders overlap.
func randomSettings(random *rand.Rand) func(*node) {
	unequal := random.IntN(2) == 0
	return func(n *node) {
		n.config.SnapshotEvery = 4 + random.Uint64N(60)
		switch {
		case unequal && n.name == "n1":
			n.config.ElectionTimeout = 1500 * time.Millisecond
		case unequal:
			n.config.ElectionTimeout = between(random, 200*time.Millisecond, 300*time.Millisecond)
		}
	}
}
