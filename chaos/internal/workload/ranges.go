package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// taker is one way to ask the cluster for a range.
type taker struct {
	*connection
	take func(ctx context.Context, name, key string, count int64) (ids.Range, error)
}

// viaSDK takes ranges through the Go client, which batches requests and sends the
// highest position that it has seen.
func viaSDK(c *connection) taker {
	return taker{c, func(ctx context.Context, name, key string, count int64) (ids.Range, error) {
		if key != "" {
			return c.Sequence(name).RangeWithKey(ctx, key, count)
		}
		return c.Sequence(name).Range(ctx, count)
	}}
}

// viaStub takes ranges through a plain gRPC stub, which sends no highest position. That
// position would make a stale leader check its leadership, and so could hide a bug in
// ordering.
func viaStub(c *connection) taker {
	stub := idraftv1.NewIDServiceClient(c.Conn())
	return taker{c, func(ctx context.Context, name, key string, count int64) (ids.Range, error) {
		reply, err := stub.Range(ctx, &idraftv1.RangeRequest{Sequence: name, Key: key, Count: &count})
		return reply.GetRange().AsRange(), err
	}}
}

func (w *Workload) takeRanges(ctx context.Context, t taker, mode ids.Mode) {
	w.repeat(pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, randomTimeout(random))
		defer cancel()
		s, done := w.pick(random, t.connection, mode)
		defer done()
		_ = w.take(ctx, t, s, w.request(random, s))
	})
}

// takeFromIdle uses the idle sequences once at the start, and then seldom.
func (w *Workload) takeFromIdle(ctx context.Context) {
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

// take sends req through t, and records it.
func (w *Workload) take(ctx context.Context, t taker, s *sequence, req request) error {
	return w.beginTake(t.connection, s, req)(t.take(ctx, s.Name, req.keyText(), req.count))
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
			raise(&s.aboveReceived, r.First+r.Count*r.Increment)
		}
		op.End, op.Outcome = w.cfg.Recorder.Now(), s.outcome(err, lasting)
		w.cfg.Recorder.Record(op)
		w.finishRequest(s, req, err == nil)
		return err
	}
}

func (w *Workload) finishRequest(s *sequence, req request, answered bool) {
	if !answered && w.cfg.losesHistory() {
		// Retry the key even if it was answered before: a restored or resumed
		// cluster may not know it, and may have granted it a new range.
		req.resent = false
	}
	s.requests.finish(req, answered)
}

// takeMixedBatches sends requests of several modes in one message, in random order and
// with no highest position. Half the batches have no gapless request, because its
// commit confirms the leadership, and would hide a missing quorum round for an ordered
// request.
func (w *Workload) takeMixedBatches(ctx context.Context, c *connection) {
	stub := idraftv1.NewIDServiceClient(c.Conn())
	w.repeat(pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, randomTimeout(random))
		defer cancel()
		batch := new(idraftv1.BatchRequest)
		var ends []func(ids.Range, error) error
		for _, i := range random.Perm(len(modes) - random.IntN(2)) {
			s, done := w.pick(random, c, modes[i])
			defer done()
			req := w.request(random, s)
			batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{Sequence: s.Name, Key: req.keyText(), Count: &req.count})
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

// takeWithOwnKeys takes gapless ranges and lets the Go client make up the request keys.
// No other caller can retry such a request, so the call does not time out while the
// load runs, and uses a sequence that is never deleted.
func (w *Workload) takeWithOwnKeys(ctx context.Context, c *connection) {
	s := w.find(ids.Gapless, busy)
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Duration+time.Hour)
	context.AfterFunc(w.stopped, func() { time.AfterFunc(longTimeout, cancel) })
	w.repeat(pace, func(*rand.Rand) {
		_ = w.record(history.Op{Call: history.Take, Client: c.index, Sequence: s.index, Key: w.keys.Add(1)}, func(op *history.Op) error {
			r, err := c.Sequence(s.Name).Range(ctx, 1)
			op.First, op.Count = r.First, r.Count
			return err
		})
	})
}

// maxAnswered bounds the answered requests that are kept for resending.
const maxAnswered = 4096

// request is what a caller asks for. Its key is 0 unless the sequence is gapless.
type request struct {
	key   uint64
	count int64
	// resent marks a request that has been answered before.
	resent bool
	// scope and date choose a series. series and first say what the last answer began with.
	scope  history.Scope
	date   ids.Date
	series ids.Series
	first  int64
}

func (r request) keyText() string {
	if r.key == 0 {
		return ""
	}
	return strconv.FormatUint(r.key, 10)
}

// requests holds the keyed requests of one sequence. Any caller may pick one up, so a
// retry often goes through another client and another node.
type requests struct {
	mu sync.Mutex
	// open are the requests without an answer. Each may have been granted, and would
	// leave a hole in the history unless it is retried.
	open []request
	// answered are recent requests with an answer. They are resent now and then, to
	// test that a key gets the same range again.
	answered []request
}

// request returns the next request to send on s. For a gapless sequence that is an open
// request if there is one, and otherwise a new one or, now and then, a resend.
func (w *Workload) request(random *rand.Rand, s *sequence) request {
	fresh := request{count: 1 + random.Int64N(maxCount)}
	if s.Mode != ids.Gapless {
		return fresh
	}
	if retry, ok := s.requests.popOpen(); ok {
		return retry
	}
	if resend, ok := s.requests.anyAnswered(random); ok && random.IntN(8) == 0 {
		return resend
	}
	fresh.key = w.keys.Add(1)
	return fresh
}

func (r *requests) anyAnswered(random *rand.Rand) (request, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.answered) == 0 {
		return request{}, false
	}
	return anyOf(random, r.answered), true
}

func (r *requests) popOpen() (request, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.open) == 0 {
		return request{}, false
	}
	oldest := r.open[0]
	r.open = r.open[1:]
	return oldest, true
}

// finish files a keyed request as open or as answered, after a call.
func (r *requests) finish(req request, answered bool) {
	if req.key == 0 || req.resent {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !answered {
		r.open = append(r.open, req)
		return
	}
	req.resent = true
	r.answered = append(r.answered, req)
	if len(r.answered) > maxAnswered {
		r.answered = r.answered[1:]
	}
}
