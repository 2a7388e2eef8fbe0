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
	// pace is a caller's mean pause between calls. It leaves the nodes enough of a
	// small machine to hold their elections.
	pace = 10 * time.Millisecond
	// longTimeout is for calls that must outlast any fault.
	longTimeout = 30 * time.Second
	// maxCount bounds the IDs of one request, maxBurst the Next calls of one burst, and
	// maxListed the IDs of one NextN.
	maxCount  = 10
	maxBurst  = 200
	maxListed = 30
	// shortRunway makes buffered clients refill often, so that faults hit their
	// refills.
	shortRunway = 500 * time.Millisecond
)

// startCallers connects the remaining clients and starts every caller.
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
		if !w.cfg.External {
			w.drawOnSeries(ctx, issueViaStub(w.stubs[i]), modes...)
			w.takeSharded(ctx, w.stubs[i], true)
		}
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
		if !w.cfg.takesOver() {
			// A request that a hold refuses must be retried, which takes its key.
			w.takeWithOwnKeys(ctx, roaming)
		}
		w.takeScrambled(ctx, buffered)
		if !w.cfg.External {
			w.drawOnSeries(ctx, issueViaSDK(roaming), modes...)
			w.drawOnSeries(ctx, issueViaSDK(buffered), ids.Unique)
			w.takeSharded(ctx, buffered, false)
		}
	}
	w.drawLikeAnSDK(ctx, w.admin)
	w.startSnowflakes(ctx)
	w.takeFromIdle(ctx)
	w.churn(ctx)
	if !w.cfg.External {
		w.followFloors(ctx)
		w.advanceSeriesAtRandom(ctx)
		w.voidAtRandom(ctx)
		w.hog(ctx)
	}
	w.startTenants(ctx)
	return nil
}

// randomTimeout makes some calls give up during a fault, and lets others outlast it.
func randomTimeout(random *rand.Rand) time.Duration {
	return anyOf(random, []time.Duration{200 * time.Millisecond, time.Second, 2 * time.Second})
}

// connection is a client and its index in the history. Client is nil for a caller of a
// front.
type connection struct {
	*client.Client
	index    uint16
	buffered bool
	// clock is nil unless faults may skew the client's.
	clock *clock.Clock
}

// connect makes a Go client, which is unbuffered unless adjust says otherwise. A client
// that promises rising IDs also gets a clock that faults may skew.
func (w *Workload) connect(name string, rising bool, adjust func(*client.Config)) (*connection, error) {
	cfg := w.cfg.Client
	cfg.Unbuffered = true
	adjust(&cfg)
	c := &connection{buffered: !cfg.Unbuffered}
	if rising {
		c.clock = w.newClock()
		cfg.Now = c.clock.Now
	}
	c.index, _ = w.register(history.Client{Name: name, Rising: rising, Buffered: !cfg.Unbuffered})
	var err error
	if c.Client, err = client.New(cfg); err != nil {
		return nil, err
	}
	w.clients = append(w.clients, c)
	return c, nil
}

// register adds a client to the history and returns its index. It fails if all indexes
// are used up.
func (w *Workload) register(c history.Client) (index uint16, ok bool) {
	if c.Standby = w.standby; c.Standby {
		c.Name += " of the standby"
	}
	w.historyClientsMu.Lock()
	defer w.historyClientsMu.Unlock()
	if len(w.historyClients) > math.MaxUint16 {
		return 0, false
	}
	w.historyClients = append(w.historyClients, c)
	return uint16(len(w.historyClients) - 1), true
}

// registerCaller adds a client to the history for a caller that uses no Go client.
func (w *Workload) registerCaller(name string, buffered bool) *connection {
	index, _ := w.register(history.Client{Name: name, Buffered: buffered})
	return &connection{index: index, buffered: buffered}
}

func (w *Workload) newClock() *clock.Clock {
	c := &clock.Clock{Calendar: w.cfg.Calendar}
	w.clocks = append(w.clocks, c)
	return c
}

func pinnedTo(endpoint string) func(*client.Config) {
	return func(cfg *client.Config) { cfg.Endpoints, cfg.PinEndpoints = []string{endpoint}, true }
}

// repeat starts a caller, which runs step until the load stops, with random pauses that
// average pace. It must not be called concurrently.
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

// outcome classifies the error of a valid request on s. lasting is what s.lasting
// returned before the call. An error that is not expected here is Wrong, which breaks
// the rule well-formed.
func (s *sequence) outcome(err error, lasting bool) history.Outcome {
	switch {
	case err == nil:
		return history.OK
	case errors.Is(err, ids.ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, client.ErrClosed):
		return history.Unknown
	case s.HasSeries() && seriesOutcome(err) != 0:
		return seriesOutcome(err)
	case errors.Is(err, ids.ErrBackwards):
		return history.Backwards
	case errors.Is(err, ids.ErrLimit), errors.Is(err, ids.ErrNotFound) && !lasting, errors.Is(err, ids.ErrClock) && s.Kind == ids.Snowflake:
		return history.Failed
	case errors.Is(err, ids.ErrConflict) && s.leasesMayWait.Load():
		return history.Failed
	case errors.Is(err, ids.ErrConflict) && s.mayBeHeld:
		return history.Held
	}
	return history.Wrong
}
