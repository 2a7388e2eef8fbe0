// Package workload loads a cluster through many real clients and records every
// call. It works on sequences of its own.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

// Config configures a Workload.
type Config struct {
	// Client lists the nodes, and says how to reach them.
	Client   client.Config
	Seed     uint64
	Duration time.Duration
	Recorder *history.Recorder
}

// Workload is the clients and sequences of one run.
type Workload struct {
	cfg       Config
	sequences []*sequence
	clients   []*connection
	// admin reaches any node; stubs has one client for each, pinned to it.
	admin *connection
	stubs []*connection

	// keys numbers the request keys.
	keys    atomic.Uint64
	callers sync.WaitGroup
	// streams numbers the callers' sources of randomness.
	streams uint64
	// stopped tells callers to begin no further call.
	stopped context.Context
	stop    context.CancelFunc
}

// connection is a client and its place in the history.
type connection struct {
	*client.Client
	index uint16
	entry history.Client
	clock *clock.Clock
}

// New creates the sequences and connects the clients.
func New(ctx context.Context, cfg Config) (*Workload, error) {
	w := &Workload{cfg: cfg, sequences: newSequences(cfg.Duration)}
	w.stopped, w.stop = context.WithCancel(ctx)
	if err := w.prepare(ctx); err != nil {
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

func (w *Workload) connect(name string, rising bool, adjust func(*client.Config)) (*connection, error) {
	c := &connection{index: uint16(len(w.clients)), entry: history.Client{Name: name, Rising: rising}, clock: new(clock.Clock)}
	cfg := w.cfg.Client
	cfg.Now, cfg.Unbuffered = c.clock.Now, true
	adjust(&cfg)
	c.entry.Buffered = !cfg.Unbuffered
	var err error
	if c.Client, err = client.New(cfg); err != nil {
		return nil, err
	}
	w.clients = append(w.clients, c)
	return c, nil
}

func pinnedTo(endpoint string) func(*client.Config) {
	return func(cfg *client.Config) { cfg.Endpoints, cfg.PinEndpoints = []string{endpoint}, true }
}

// repeat runs step again and again in a caller of its own, with pauses of about pace.
func (w *Workload) repeat(pace time.Duration, step func(*rand.Rand)) {
	w.streams++
	random := rand.New(rand.NewPCG(w.cfg.Seed, w.streams))
	w.callers.Go(func() {
		for pause(w.stopped, time.Duration(random.Int64N(int64(2*pace)))) {
			step(random)
		}
	})
}

// pause waits for d and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// record times call, completes op with its outcome and adds it to the history.
func (w *Workload) record(op history.Op, call func(*history.Op) error) error {
	lasting := w.sequences[op.Sequence].lasting()
	op.Start = w.cfg.Recorder.Now()
	err := call(&op)
	op.End, op.Outcome = w.cfg.Recorder.Now(), outcome(err, lasting)
	w.cfg.Recorder.Record(op)
	return err
}

// outcome classifies the error of a sound request. If lasting, its sequence
// existed before the call and is never deleted.
func outcome(err error, lasting bool) history.Outcome {
	switch {
	case err == nil:
		return history.OK
	case errors.Is(err, ids.ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, client.ErrClosed):
		return history.Unknown
	case errors.Is(err, ids.ErrBackwards):
		return history.Backwards
	case errors.Is(err, ids.ErrLimit), errors.Is(err, ids.ErrNotFound) && !lasting:
		return history.Failed
	}
	return history.Wrong
}

// Describe fills in the lists of run that operations refer to.
func (w *Workload) Describe(run *history.Run) {
	for _, s := range w.sequences {
		run.Sequences = append(run.Sequences, s.Definition)
	}
	for _, c := range w.clients {
		run.Clients = append(run.Clients, c.entry)
	}
}

// Clocks returns the clients' clocks, for faults to skew.
func (w *Workload) Clocks() []*clock.Clock {
	var clocks []*clock.Clock
	for _, c := range w.clients {
		if c.entry.Rising {
			clocks = append(clocks, c.clock)
		}
	}
	return clocks
}

// Stop waits for the calls in progress and begins no more.
func (w *Workload) Stop() {
	w.stop()
	w.callers.Wait()
}

// Close stops the load and disconnects.
func (w *Workload) Close() {
	w.Stop()
	for _, c := range w.clients {
		_ = c.Close()
	}
}
