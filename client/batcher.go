package client

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	maxQueued = 1 << 16
	// minAttempt keeps a caller who is about to give up from breaking a sound stream.
	minAttempt = 25 * time.Millisecond
	// A round trip this slow has waited for a disk or a network, and is worth filling.
	slowRoundTrip = time.Millisecond
	gatherQuiet   = 20 * time.Microsecond
	// maxQuietYields outlasts gatherQuiet. It ends the wait on a clock that stands
	// still while goroutines run, as that of testing/synctest does.
	maxQuietYields = 256
)

// batcher sends every request for a range, with one message in flight at a
// time. A call is answered only by a message sent after it was queued, which
// ordered sequences depend on.
type batcher struct {
	life    *lifetime
	router  *router
	timeout time.Duration
	calls   sync.Pool
	wake    chan struct{}

	mu     sync.Mutex
	queue  []*call
	closed bool

	// The rest belongs to run.
	stream   *stream
	pace     pace
	groups   []*group
	requests []*idraftv1.RangeRequest
}

func newBatcher(life *lifetime, router *router, timeout time.Duration) *batcher {
	return &batcher{
		life:    life,
		router:  router,
		timeout: timeout,
		calls:   sync.Pool{New: func() any { return newCall() }},
		wake:    make(chan struct{}, 1),
		pace:    newPace(len(router.listed)),
	}
}

// do waits for the answer to a, whose name and key must be valid: one that
// cannot be marshalled would fail its whole batch.
func (b *batcher) do(ctx context.Context, a ask) (ids.Range, error) {
	if err := ctx.Err(); err != nil {
		return ids.Range{}, gaveUp(err, nil)
	}
	c, _ := b.calls.Get().(*call)
	c.ask, c.inDoubt, c.unmerged, c.room = a, false, false, 0
	var timedOut <-chan time.Time
	var bounded bool
	if c.deadline, bounded = ctx.Deadline(); !bounded {
		c.deadline = time.Now().Add(b.timeout)
		c.timer.Reset(b.timeout)
		timedOut = c.timer.C
	}
	if err := b.enqueue(c); err != nil {
		return ids.Range{}, err
	}

	var ctxErr error
	select {
	case <-c.done:
		if !bounded {
			c.timer.Stop()
		}
		granted, err := c.granted, c.err
		c.ask, c.err = ask{}, nil
		b.calls.Put(c)
		return granted, err
	case <-ctx.Done():
		ctxErr = ctx.Err()
	case <-timedOut:
		ctxErr = context.DeadlineExceeded
	}
	c.abandoned.Store(true)
	return ids.Range{}, gaveUp(ctxErr, b.router.trouble.Load())
}

func (b *batcher) enqueue(c *call) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed:
		return ErrClosed
	case len(b.queue) >= maxQueued:
		return ids.ErrLimit.Errorf("%d calls of this client are already waiting for the cluster", maxQueued)
	}
	if b.queue = append(b.queue, c); len(b.queue) == 1 {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
	return nil
}

// run serves the queue until the client closes.
func (b *batcher) run() {
	var batch []*call
	for !b.life.ended() {
		if batch = b.fill(batch); len(batch) == 0 {
			select {
			case <-b.wake:
			case <-b.life.ctx.Done():
			}
			continue
		}
		sent, began := len(batch), time.Now()
		if batch = b.attempt(batch); sent > 1 {
			b.gather(time.Since(began))
		}
	}

	if b.stream != nil {
		b.stream.close()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range append(batch, b.queue...) {
		c.finish(ids.Range{}, ErrClosed)
	}
	b.queue, b.closed = nil, true
}

// gather lets callers that were just answered, and often ask again at once, join
// the next batch. They would otherwise split into two that alternate. It waits
// only while calls keep coming, and for a small part of the last round trip.
func (b *batcher) gather(roundTrip time.Duration) {
	runtime.Gosched()
	if roundTrip < slowRoundTrip {
		return
	}
	began := time.Now()
	queued, grew := b.queued(), began
	for yields := 0; yields < maxQuietYields && time.Since(grew) < gatherQuiet && time.Since(began) < roundTrip/8; yields++ {
		if now := b.queued(); now > queued {
			queued, grew, yields = now, time.Now(), 0
		}
		runtime.Gosched()
	}
}

func (b *batcher) queued() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queue)
}

// fill tops up the calls that await a retry from the queue, and drops those
// whose callers have left.
func (b *batcher) fill(batch []*call) []*call {
	batch = slices.DeleteFunc(batch, func(c *call) bool { return c.abandoned.Load() })
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := 0
	for ; taken < len(b.queue) && len(batch) < ids.MaxBatch; taken++ {
		if c := b.queue[taken]; !c.abandoned.Load() {
			batch = append(batch, c)
		}
	}
	b.queue = slices.Delete(b.queue, 0, taken)
	return batch
}

// attempt sends batch to the current node and returns the calls to retry.
func (b *batcher) attempt(batch []*call) []*call {
	began := time.Now()
	var need time.Duration
	batch = slices.DeleteFunc(batch, func(c *call) bool {
		left := c.deadline.Sub(began)
		if left <= 0 {
			c.finish(ids.Range{}, gaveUp(context.DeadlineExceeded, b.router.trouble.Load()))
			return true
		}
		need = max(need, left)
		return false
	})
	if len(batch) == 0 {
		return batch
	}

	sent, waiting := split(batch)
	b.groups, b.requests = merge(b.groups[:cap(b.groups)], sent), b.requests[:0]
	for _, g := range b.groups {
		b.requests = append(b.requests, g.message())
	}

	n := b.router.current.Load()
	retry, f := b.exchange(n, sent, min(b.pace.patience, max(need, minAttempt)))
	batch = slices.Delete(batch, len(retry), len(batch)-len(waiting))
	if f == nil {
		b.router.succeeded()
		b.pace.succeeded(time.Since(began))
		return batch
	}
	b.router.failed(n, f)
	b.life.sleep(b.life.ctx, b.pace.failed(time.Since(began)))
	return batch
}

// split returns the calls of the next message, and those that wait for a later one.
func split(batch []*call) (sent, waiting []*call) {
	n := len(batch)
	for i := 0; i < n; i++ {
		if room := batch[i].room; room > 0 {
			n = min(n, max(i, room))
		}
	}
	return batch[:n], batch[n:]
}

// exchange finishes the calls that n answers. It returns the others, which it
// moves to the front of batch, and why.
func (b *batcher) exchange(n *node, batch []*call, timeout time.Duration) ([]*call, *failure) {
	if b.stream == nil || !b.stream.reaches(n) {
		if b.stream != nil {
			b.stream.close()
		}
		b.stream = newStream(b.life.ctx, n)
	}
	reply, err := b.stream.exchange(b.requests, timeout)
	if err == nil {
		err = b.router.observe(n, reply.GetRoute(), batch[0].sequence.name)
	}
	results := reply.GetResults()
	if err == nil && len(results) != len(b.groups) {
		err = badReply("%s sent %d results for %d requests", n.endpoint, len(results), len(b.groups))
	}
	if err != nil {
		b.stream.close()
		if f := classify(n, err); f != nil {
			for _, c := range batch {
				c.inDoubt = true
			}
			return batch, f
		}
		err = idraftv1.FromStatus(err)
	}

	// One request that is denied or over the rate fails its whole message.
	shared := len(batch) > 1 && (errors.Is(err, ids.ErrLimit) || errors.Is(err, ids.ErrDenied))
	var f *failure
	retry := batch[:0]
	for i, g := range b.groups {
		refusal := err
		if refusal == nil {
			refusal = results[i].GetError().AsError()
		}
		if refusal == nil {
			g.share(results[i].GetRange().AsRange())
			continue
		}
		for _, c := range g.calls {
			switch {
			case c.outlasts(refusal):
				c.inDoubt, retry = true, append(retry, c)
				if f == nil {
					f = newFailure(n, serverMessage, refusal.Error())
				}
			case shared:
				c.room, retry = (len(batch)+1)/2, append(retry, c)
			case len(g.calls) > 1:
				c.unmerged, retry = true, append(retry, c)
			default:
				c.finish(ids.Range{}, refusal)
			}
		}
	}
	return retry, f
}
