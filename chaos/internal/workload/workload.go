package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
)

// Config configures a Workload.
type Config struct {
	// Client lists the nodes, and says how to reach them.
	Client client.Config
	// Fronts has the addresses of the nodes' HTTP and Redis fronts, if they are known.
	Fronts   []Fronts
	Seed     uint64
	Duration time.Duration
	Recorder *history.Recorder
	// Drill says that the cluster will be restored from a backup, or recovered from its
	// archive. The late sequences are then created only by [Workload.CreateLate].
	Drill bool
	// Archive is nil unless the cluster has one.
	Archive *Archive
	// Calendar gives the clients their day, and must be that of the nodes. It is nil for an external
	// cluster.
	Calendar *clock.Calendar
	// Halts says that the cluster may be halted and resumed, and adds the sequences of
	// [Branch].
	Halts bool
	// External says that the cluster outlives the run. It then gets no series and no shards, since
	// those would keep it from going back to the first release.
	External bool
	// Simulated leaves out the agent, which needs real sockets, and lengthens every
	// pause between calls, so that the simulation can run more seeds in the same time.
	Simulated bool
}

// losesHistory reports whether the cluster may forget what it has answered.
func (c *Config) losesHistory() bool { return c.Drill || c.Halts }

// simulatedSlowdown multiplies the pauses of a simulated load.
const simulatedSlowdown = 12

// shared is what the loads on the sites of one run have in common.
type shared struct {
	sequences []*sequence
	// historyClients becomes Run.Clients. It grows during the run, since each Snowflake
	// holder is a client of its own.
	historyClients   []history.Client
	historyClientsMu sync.Mutex
	// holders numbers the names of the Snowflake holders.
	holders atomic.Int64
	// keys numbers the request keys.
	keys atomic.Uint64
}

// Workload is the clients and sequences of one run, on one site.
type Workload struct {
	*shared
	cfg Config
	// standby is whether [Workload.AddStandby] made it.
	standby bool
	clients []*connection
	// admin calls any node. stubs has one client for each node, pinned to that node.
	admin *connection
	stubs []*connection
	// clocks are the clients' wall clocks that faults may skew. Those clients must keep
	// their promises whatever time it is.
	clocks []*clock.Clock
	agent  agent
	// brokenShares is what the tenants have seen that shares forbid.
	brokenShares []history.Incident
	// cleanups close the connections to the fronts, and stop the agent.
	cleanups []func()

	// restoring is write-locked while the cluster is restored or resumed, and read-locked
	// by the calls that must not overlap with that: see [Workload.ExpectRestore].
	restoring sync.RWMutex
	// changingGapless is a lock that churn takes for a gapless sequence: see
	// [Workload.ExpectHold]. It is a channel, since virtual time would stop for a mutex.
	changingGapless chan struct{}
	// gate stands between the callers and the nodes if cfg.Halts. direct is the settings
	// of a client that passes it by.
	gate   gate
	direct client.Config

	callers sync.WaitGroup
	// streams numbers the callers' sources of randomness.
	streams uint64
	// stopped tells callers to begin no further call.
	stopped context.Context
	stop    context.CancelFunc
	// abandon also ends the calls in progress.
	abandon context.CancelFunc
}

// New creates the sequences, connects the clients and starts the load.
func New(ctx context.Context, cfg Config) (*Workload, error) {
	sequences, err := newSequences(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Archive != nil {
		cfg.Archive.fit(sequences, cfg.takesOver())
	}
	w, calls := newWorkload(ctx, cfg, &shared{sequences: sequences})
	if err := w.prepare(calls); err != nil {
		// Clean up an external cluster, unless even the first creation failed without
		// an interrupt: the deletions would then only fail in the same way.
		if cfg.External && w.admin != nil && (sequences[0].created.Load() || ctx.Err() != nil) {
			err = errors.Join(err, w.DeleteSequences(ctx))
		}
		w.Close()
		return nil, err
	}
	return w, nil
}

// newWorkload returns a load that has no clients yet, and the context for its calls.
func newWorkload(ctx context.Context, cfg Config, common *shared) (*Workload, context.Context) {
	cfg.Client.Now = (&clock.Clock{Calendar: cfg.Calendar}).Now
	w := &Workload{shared: common, cfg: cfg, direct: cfg.Client, changingGapless: make(chan struct{}, 1)}
	if cfg.Halts {
		w.cfg.Client.Dial = w.gate.dial
	}
	ctx, w.abandon = context.WithCancel(ctx)
	w.stopped, w.stop = context.WithCancel(ctx)
	return w, ctx
}

func (w *Workload) connectStubs() (err error) {
	if w.admin, err = w.connect("admin", false, func(*client.Config) {}); err != nil {
		return err
	}
	for _, endpoint := range w.cfg.Client.Endpoints {
		stub, err := w.connect("stub on "+endpoint, false, pinnedTo(endpoint))
		if err != nil {
			return err
		}
		w.stubs = append(w.stubs, stub)
	}
	return nil
}

func (w *Workload) prepare(ctx context.Context) error {
	if err := w.connectStubs(); err != nil {
		return err
	}
	for _, s := range w.sequences {
		if s.role == late {
			continue
		}
		if err := w.create(ctx, s); err != nil {
			return fmt.Errorf("create sequence %q: %w", s.Name, err)
		}
	}
	return w.startCallers(ctx)
}

// Describe fills in the sequences and clients of run, which operations refer to by
// index, and adds the incidents of agents and tenants. The loads on all sites must have stopped.
func (w *Workload) Describe(run *history.Run) {
	run.Sequences = make(history.Definitions, len(w.sequences))
	for i, s := range w.sequences {
		run.Sequences[i] = s.Definition
	}
	run.Clients = w.historyClients
	run.Incidents = append(run.Incidents, w.brokenShares...)
	if err := w.agent.failure; err != nil {
		run.Incidents = append(run.Incidents, history.Incident{Node: "the agent", At: w.cfg.Recorder.Now(), Detail: err.Error()})
	}
}

// Clocks returns the clients' clocks, for faults to skew.
func (w *Workload) Clocks() []*clock.Clock { return w.clocks }

// Stop waits for the calls in progress and begins no more.
func (w *Workload) Stop() {
	w.stop()
	w.callers.Wait()
}

// Abandon is Stop for a cluster that answers no more: it ends the calls in progress.
func (w *Workload) Abandon() {
	w.abandon()
	w.Stop()
}

// Close stops the load and disconnects.
func (w *Workload) Close() {
	w.Stop()
	for _, cleanup := range w.cleanups {
		cleanup()
	}
	for _, c := range w.clients {
		_ = c.Close()
	}
	w.abandon()
}
