package sim

import (
	"context"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
)

// loadRun is the chaos suite's load on a simulated cluster, and its history.
type loadRun struct {
	history.Run
	sim      *simulation
	dir      string
	recorder *history.Recorder
	load     *workload.Workload
	stopDays func() (passed int)
}

// startLoad starts the load on the nodes. cfg needs only the fields that a test chooses.
func (sim *simulation) startLoad(nodes []*node, cfg workload.Config) *loadRun {
	sim.Helper()
	r := &loadRun{Run: history.Run{Seed: sim.seed, Complete: true}, sim: sim, dir: sim.TempDir()}
	var err error
	r.recorder, err = history.NewRecorder(r.dir)
	must.Succeed(sim, err)
	cfg.Client, cfg.Seed, cfg.Duration, cfg.Recorder, cfg.Simulated = sim.roaming(nodes), sim.seed, faultTime, r.recorder, true
	cfg.Calendar = &sim.calendar
	r.load, err = workload.New(context.Background(), cfg)
	must.Succeed(sim, err)
	sim.Cleanup(r.load.Close)
	r.stopDays = sim.calendar.Turn(sim.Context(), faultTime, func() { sim.trace.add("a day passes") })
	return r
}

// roaming returns the settings of an application's client, which follows the members.
func (sim *simulation) roaming(nodes []*node) client.Config {
	cfg := sim.config(application, nodes...)
	cfg.PinEndpoints, cfg.Timeout = false, 0
	return cfg
}

func (r *loadRun) now() time.Duration { return r.recorder.Now() }

// finish stops the load, shows that the nodes serve and agree, and fails the test if the
// history breaks a rule.
func (r *loadRun) finish(nodes []*node) (*history.History, check.Result) {
	sim := r.sim
	sim.Helper()
	r.Days = r.stopDays()
	r.load.Stop()
	sim.awaitCaughtUp(recoveryBound, nodes)

	r.load.Describe(&r.Run)
	r.Nodes = names(nodes)
	r.FinalStates = r.load.Finish(sim.Context(), r.Nodes)
	r.Ledgers = r.load.ListLedgers(sim.Context())
	hash := sim.awaitCaughtUp(recoveryBound, nodes)
	for i := range r.FinalStates {
		r.FinalStates[i].StateHash = hash
	}
	must.Succeed(sim, r.recorder.Close(r.Run))
	h, err := history.Load(r.dir)
	must.Succeed(sim, err)
	result := check.History(h)
	if len(h.Ledgers) == 0 {
		sim.Error("the ledger could not be listed")
	}
	for _, v := range result.Violations {
		sim.Errorf("%s is broken on %s, %d times: %s %+v", v.Rule, v.Sequence, v.Count, v.Summary, v.Evidence)
	}
	return h, result
}
