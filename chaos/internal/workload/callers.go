package workload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

const (
	// pace leaves the nodes enough of a small machine to hold their elections.
	pace = 10 * time.Millisecond
	// patience outlasts any fault.
	longTimeout = 30 * time.Second
	maxCount    = 10
	maxBurst    = 200
	maxListed   = 30
	// shortRunway keeps refills going through the faults.
	shortRunway = 500 * time.Millisecond
)

func (w *Workload) startCallers(ctx context.Context) error {
	for _, fronts := range w.cfg.Fronts {
		w.startFrontCaller(ctx, fronts.HTTP, w.httpRoutes(fronts.HTTP), nil)
		w.startFrontCaller(ctx, fronts.Redis, w.redisRoutes(fronts.Redis), nil)
	}
	if !w.cfg.Simulated {
		if err := w.startAgent(ctx); err != nil {
			return err
		}
	}
	for i, endpoint := range w.cfg.Client.Endpoints {
		pinned, err := w.connect("client on "+endpoint, true, pinnedTo(endpoint))
		if err != nil {
			return err
		}
		for _, mode := range modes {
			w.takeRanges(ctx, viaStub(w.stubs[i]), mode)
			w.takeRanges(ctx, viaSDK(pinned), mode)
		}
		w.takeMixedBatches(ctx, w.stubs[i])
		w.listFromNodes(ctx, w.stubs[i])
	}
	for i := range 2 {
		roaming, err := w.connect(fmt.Sprint("unbuffered client ", i+1), true, func(*client.Config) {})
		if err != nil {
			return err
		}
		buffered, err := w.connect(fmt.Sprint("buffered client ", i+1), true, func(cfg *client.Config) {
			cfg.Unbuffered, cfg.Runway = false, shortRunway
		})
		if err != nil {
			return err
		}
		for _, mode := range modes {
			w.takeRanges(ctx, viaSDK(roaming), mode)
		}
		w.takeOneByOne(ctx, roaming, ids.Unique, 1)
		w.takeOneByOne(ctx, roaming, ids.Ordered, 1)
		w.takeOneByOne(ctx, buffered, ids.Unique, maxBurst)
		w.takeOneByOne(ctx, buffered, ids.Unique, maxBurst)
		w.takeLists(ctx, buffered)
		w.takeWithOwnKeys(ctx, roaming)
		w.takeScrambled(ctx, buffered)
	}
	w.startSnowflakes(ctx)
	w.takeFromIdle(ctx)
	w.churn(ctx)
	return nil
}

// anyTimeout makes some calls give up within a fault, and some outlast it.
func randomTimeout(random *rand.Rand) time.Duration {
	return anyOf(random, []time.Duration{200 * time.Millisecond, time.Second, 2 * time.Second})
}

// connection is a client and its place in the history.
type connection struct {
	*client.Client
	index    uint16
	buffered bool
}

func (w *Workload) connect(name string, rising bool, adjust func(*client.Config)) (*connection, error) {
	cfg := w.cfg.Client
	cfg.Unbuffered = true
	if rising {
		cfg.Now = w.newClock().Now
	}
	adjust(&cfg)
	c := &connection{buffered: !cfg.Unbuffered}
	c.index, _ = w.register(history.Client{Name: name, Rising: rising, Buffered: !cfg.Unbuffered})
	var err error
	if c.Client, err = client.New(cfg); err != nil {
		return nil, err
	}
	w.clients = append(w.clients, c)
	return c, nil
}

// enroll adds a client to the history, unless its numbers are used up.
func (w *Workload) register(c history.Client) (index uint16, ok bool) {
	w.historyClientsMu.Lock()
	defer w.historyClientsMu.Unlock()
	if len(w.historyClients) > math.MaxUint16 {
		return 0, false
	}
	w.historyClients = append(w.historyClients, c)
	return uint16(len(w.historyClients) - 1), true
}

// enrollCaller adds a client that has no Go client behind it.
func (w *Workload) registerCaller(name string, buffered bool) *connection {
	index, _ := w.register(history.Client{Name: name, Buffered: buffered})
	return &connection{index: index, buffered: buffered}
}

func (w *Workload) newClock() *clock.Clock {
	c := new(clock.Clock)
	w.clocks = append(w.clocks, c)
	return c
}

func pinnedTo(endpoint string) func(*client.Config) {
	return func(cfg *client.Config) { cfg.Endpoints, cfg.PinEndpoints = []string{endpoint}, true }
}

// repeat runs step again and again in a caller of its own, with pauses of about pace.
func (w *Workload) repeat(pace time.Duration, step func(*rand.Rand)) {
	if w.cfg.Simulated {
		pace *= simulatedSlowdown
	}
	w.streams++
	random := rand.New(rand.NewPCG(w.cfg.Seed, w.streams))
	w.callers.Go(func() {
		for clock.Sleep(w.stopped, time.Duration(random.Int64N(int64(2*pace)))) {
			step(random)
		}
	})
}

// record times call, completes op with its outcome and adds it to the history.
func (w *Workload) record(op history.Op, call func(*history.Op) error) error {
	s := w.sequences[op.Sequence]
	lasting := s.lasting()
	op.Start = w.cfg.Recorder.Now()
	err := call(&op)
	op.End, op.Outcome = w.cfg.Recorder.Now(), s.outcome(err, lasting)
	w.cfg.Recorder.Record(op)
	return err
}

// outcome classifies the error of a sound request. If lasting, its sequence
// existed before the call and is never deleted.
func (s *sequence) outcome(err error, lasting bool) history.Outcome {
	switch {
	case err == nil:
		return history.OK
	case errors.Is(err, ids.ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, client.ErrClosed):
		return history.Unknown
	case errors.Is(err, ids.ErrBackwards):
		return history.Backwards
	case errors.Is(err, ids.ErrLimit), errors.Is(err, ids.ErrNotFound) && !lasting, errors.Is(err, ids.ErrClock) && s.Kind == ids.Snowflake:
		return history.Failed
	case errors.Is(err, ids.ErrConflict) && s.leasesMayWait.Load():
		return history.Failed
	}
	return history.Wrong
}
