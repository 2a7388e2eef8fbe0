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
	// Drill says that the cluster will be restored from a backup. The late sequences
	// are then created only by [Workload.CreateLate].
	Drill bool
	// Halts says that the cluster may be halted and resumed, and adds the sequences of
	// [Branch].
	Halts bool
	// External says that the cluster outlives the run.
	External bool
	// Simulated leaves out the agent, which needs real sockets, and lengthens every
	// pause between calls, so that the simulation can run more seeds in the same time.
	Simulated bool
}

// simulatedSlowdown multiplies the pauses of a simulated load.
const simulatedSlowdown = 12

// Workload is the clients and sequences of one run.
type Workload struct {
	cfg       Config
	sequences []*sequence
	clients   []*connection
	// admin calls any node. stubs has one client for each node, pinned to that node.
	admin *connection
	stubs []*connection
	// clocks are the clients' wall clocks that faults may skew. Those clients must keep
	// their promises whatever time it is.
	clocks []*clock.Clock
	agent  agent
	// cleanups close the connections to the fronts, and stop the agent.
	cleanups []func()

	// historyClients becomes Run.Clients. It grows during the run, since each Snowflake
	// holder is a client of its own.
	historyClients   []history.Client
	historyClientsMu sync.Mutex
	// holders numbers the names of the Snowflake holders.
	holders atomic.Int64

	// restoring is write-locked while the cluster is restored or resumed, and read-locked
	// by the calls that must not overlap with that: see [Workload.ExpectRestore].
	restoring sync.RWMutex
	// gate stands between the callers and the nodes if cfg.Halts. direct is the settings
	// of a client that passes it by.
	gate   gate
	direct client.Config

	// keys numbers the request keys.
	keys    atomic.Uint64
	callers sync.WaitGroup
	// streams numbers the callers' sources of randomness.
	streams uint64
	// stopped tells callers to begin no further call.
	stopped context.Context
	stop    context.CancelFunc
}

// New creates the sequences, connects the clients and starts the load.
func New(ctx context.Context, cfg Config) (*Workload, error) {
	sequences, err := newSequences(cfg.Duration, len(cfg.Client.Endpoints), cfg.Halts)
	if err != nil {
		return nil, err
	}
	w := &Workload{cfg: cfg, sequences: sequences, direct: cfg.Client}
	if cfg.Halts {
		w.cfg.Client.Dial = w.gate.dial
	}
	w.stopped, w.stop = context.WithCancel(ctx)
	if err := w.prepare(ctx); err != nil {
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

func (w *Workload) prepare(ctx context.Context) (err error) {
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
// index, and adds an incident if an agent failed. The load must have stopped.
func (w *Workload) Describe(run *history.Run) {
	for _, s := range w.sequences {
		run.Sequences = append(run.Sequences, s.Definition)
	}
	run.Clients = w.historyClients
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

// Close stops the load and disconnects.
func (w *Workload) Close() {
	w.Stop()
	for _, cleanup := range w.cleanups {
		cleanup()
	}
	for _, c := range w.clients {
		_ = c.Close()
	}
}
