package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// pace leaves the nodes enough of a small machine to hold their elections.
	pace = 10 * time.Millisecond
	// patience outlasts any fault.
	patience  = 30 * time.Second
	maxCount  = 10
	maxBurst  = 200
	maxListed = 30
	// shortRunway keeps refills going through the faults.
	shortRunway = 500 * time.Millisecond
)

// taker is one way to ask the cluster for a range.
type taker struct {
	*connection
	take func(ctx context.Context, name, key string, count int64) (ids.Range, error)
}

// viaSDK batches, and sends the highest position seen.
func viaSDK(c *connection) taker {
	return taker{c, func(ctx context.Context, name, key string, count int64) (ids.Range, error) {
		if key != "" {
			return c.Sequence(name).RangeWithKey(ctx, key, count)
		}
		return c.Sequence(name).Range(ctx, count)
	}}
}

// viaStub sends no highest position. That alarm makes a stale leader check
// itself, and would hide a bug in its ordering.
func viaStub(c *connection) taker {
	stub := idraftv1.NewIDServiceClient(c.Conn())
	return taker{c, func(ctx context.Context, name, key string, count int64) (ids.Range, error) {
		reply, err := stub.Range(ctx, &idraftv1.RangeRequest{Sequence: name, Key: key, Count: &count})
		return reply.GetRange().AsRange(), err
	}}
}

func (w *Workload) startCallers(ctx context.Context) error {
	for _, fronts := range w.cfg.Fronts {
		w.callFront(ctx, fronts.HTTP, w.httpRoutes(fronts.HTTP), nil)
		w.callFront(ctx, fronts.Redis, w.redisRoutes(fronts.Redis), nil)
	}
	if !w.cfg.Simulated {
		if err := w.callAgent(ctx); err != nil {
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
		w.askNodes(ctx, w.stubs[i])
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
	w.wakeIdle(ctx)
	w.churn(ctx)
	return nil
}

// anyTimeout makes some calls give up within a fault, and some outlast it.
func anyTimeout(random *rand.Rand) time.Duration {
	return anyOf(random, []time.Duration{200 * time.Millisecond, time.Second, 2 * time.Second})
}

func (w *Workload) takeRanges(ctx context.Context, t taker, mode ids.Mode) {
	w.repeat(pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, anyTimeout(random))
		defer cancel()
		s, done := w.pick(random, t.connection, mode)
		defer done()
		_ = w.take(ctx, t, s, w.request(random, s))
	})
}

// wakeIdle draws on the idle sequences at the start and then seldom.
func (w *Workload) wakeIdle(ctx context.Context) {
	wake := func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		for _, mode := range modes {
			s := w.find(mode, idle)
			_ = w.take(ctx, viaStub(w.admin), s, w.request(random, s))
		}
	}
	wake(rand.New(rand.NewPCG(w.cfg.Seed, 0)))
	w.repeat(15*time.Second, wake)
}

func (w *Workload) take(ctx context.Context, t taker, s *sequence, req request) error {
	return w.beginTake(t.connection, s, req)(t.take(ctx, s.Name, req.text(), req.count))
}

// beginTake notes the start of a request for a range. The function that it returns
// records the answer.
func (w *Workload) beginTake(c *connection, s *sequence, req request) (end func(ids.Range, error) error) {
	lasting := s.lasting()
	op := history.Op{Call: history.Take, Client: c.index, Sequence: s.index, Key: req.key, Start: w.cfg.Recorder.Now()}
	return func(r ids.Range, err error) error {
		if err == nil && (r.Count != req.count || r.Increment != s.Increment) {
			err = fmt.Errorf("got %+v for a count of %d", r, req.count)
		}
		if err == nil {
			op.First, op.Count = r.First, r.Count
			s.latest.Store(r.First)
		}
		op.End, op.Outcome = w.cfg.Recorder.Now(), s.outcome(err, lasting)
		w.cfg.Recorder.Record(op)
		if err != nil && w.cfg.Drill {
			req.resent = false // a restored cluster may have granted it anew
		}
		s.requests.settle(req, err == nil)
		return err
	}
}

// takeMixedBatches sends several modes in one message, in any order and with no
// highest position. Half the batches have no gapless request, whose commit would
// prove the lead on behalf of the others.
func (w *Workload) takeMixedBatches(ctx context.Context, c *connection) {
	stub := idraftv1.NewIDServiceClient(c.Conn())
	w.repeat(pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, anyTimeout(random))
		defer cancel()
		batch := new(idraftv1.BatchRequest)
		var ends []func(ids.Range, error) error
		for _, i := range random.Perm(len(modes) - random.IntN(2)) {
			s, done := w.pick(random, c, modes[i])
			defer done()
			req := w.request(random, s)
			batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{Sequence: s.Name, Key: req.text(), Count: &req.count})
			ends = append(ends, w.beginTake(c, s, req))
		}
		reply, err := stub.Batch(ctx, batch)
		results := reply.GetResults()
		if err == nil && len(results) != len(ends) {
			err = fmt.Errorf("got %d results for %d requests", len(results), len(ends))
		}
		for i, end := range ends {
			if err != nil {
				_ = end(ids.Range{}, err)
			} else {
				_ = end(results[i].GetRange().AsRange(), results[i].GetError().AsError())
			}
		}
	})
}

// takeLists calls NextN on the handles on which others call Next. A list that the
// buffer's open block cannot fill makes the client seal that block under them.
func (w *Workload) takeLists(ctx context.Context, c *connection) {
	w.repeat(pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		s, done := w.pick(random, c, ids.Unique)
		defer done()
		count := 1 + random.IntN(maxListed)
		_ = w.recordList(c, s, int64(count), func() ([]int64, error) { return c.Sequence(s.Name).NextN(ctx, count) })
	})
}

// takeOneByOne calls Next in bursts, and records IDs that come in a row as one operation.
func (w *Workload) takeOneByOne(ctx context.Context, c *connection, mode ids.Mode, burst int) {
	recorder := w.cfg.Recorder
	w.repeat(pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		s, done := w.pick(random, c, mode)
		defer done()
		handle := c.Sequence(s.Name)
		var run history.Op
		flush := func() {
			if run.Count > 0 {
				recorder.Record(run)
			}
		}
		for range 1 + random.IntN(burst) {
			op := history.Op{Call: history.Next, Client: c.index, Sequence: s.index, Start: recorder.Now()}
			id, err := handle.Next(ctx)
			op.End, op.Outcome = recorder.Now(), s.outcome(err, s.role != churned)
			if err != nil {
				recorder.Record(op)
				break
			}
			if run.Count > 0 && id == run.First+run.Count*s.Increment {
				run.Count, run.End = run.Count+1, op.End
				continue
			}
			flush()
			run = op
			run.First, run.Count = id, 1
		}
		flush()
	})
}

// takeWithOwnKeys leaves the request key to the client. Nobody else can retry
// such a call, so it never gives up, and its sequence is never deleted.
func (w *Workload) takeWithOwnKeys(ctx context.Context, c *connection) {
	s := w.find(ids.Gapless, busy)
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Duration+time.Hour)
	context.AfterFunc(w.stopped, func() { time.AfterFunc(patience, cancel) })
	w.repeat(pace, func(*rand.Rand) {
		_ = w.record(history.Op{Call: history.Take, Client: c.index, Sequence: s.index, Key: w.keys.Add(1)}, func(op *history.Op) error {
			r, err := c.Sequence(s.Name).Range(ctx, 1)
			op.First, op.Count = r.First, r.Count
			return err
		})
	})
}
