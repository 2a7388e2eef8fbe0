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
	minExchangeTimeout = 25 * time.Millisecond
	// A round trip this slow has waited for a disk or a network, and is worth filling.
	slowRoundTrip = time.Millisecond
	lingerIdle    = 20 * time.Microsecond
	// maxQuietYields outlasts gatherQuiet. It ends the wait on a clock that stands
	// still while goroutines run, as that of testing/synctest does.
	maxIdleYields = 256
)

// batcher sends every request for a range, with one message in flight at a
// time. A call is answered only by a message sent after it was queued, which
// ordered sequences depend on.
type batcher struct {
	tasks   *taskGroup
	router  *router
	timeout time.Duration
	calls   sync.Pool
	wake    chan struct{}

	mu     sync.Mutex
	queue  []*call
	closed bool

	// The rest belongs to run.
	stream   *stream
	retries  retryPolicy
	groups   []*group
	requests []*idraftv1.RangeRequest
}

func newBatcher(tasks *taskGroup, router *router, timeout time.Duration) *batcher {
	return &batcher{
		tasks:   tasks,
		router:  router,
		timeout: timeout,
		calls:   sync.Pool{New: func() any { return newCall() }},
		wake:    make(chan struct{}, 1),
		retries: newRetryPolicy(len(router.listed)),
	}
}

// do waits for the answer to a, whose name and key must be valid: one that
// cannot be marshalled would fail its whole batch.
func (b *batcher) do(ctx context.Context, req rangeRequest) (ids.Range, error) {
	if err := ctx.Err(); err != nil {
		return ids.Range{}, gaveUp(err, nil)
	}
	c, _ := b.calls.Get().(*call)
	c.rangeRequest, c.inDoubt, c.noMerge, c.batchLimit = req, false, false, 0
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
		c.rangeRequest, c.err = rangeRequest{}, nil
		b.calls.Put(c)
		return granted, err
	case <-ctx.Done():
		ctxErr = ctx.Err()
	case <-timedOut:
		ctxErr = context.DeadlineExceeded
	}
	c.abandoned.Store(true)
	return ids.Range{}, gaveUp(ctxErr, b.router.cause.Load())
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
	for !b.tasks.stopped() {
		if batch = b.nextBatch(batch); len(batch) == 0 {
			select {
			case <-b.wake:
			case <-b.tasks.ctx.Done():
			}
			continue
		}
		sent, began := len(batch), time.Now()
		if batch = b.attempt(batch); sent > 1 {
			b.linger(time.Since(began))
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
func (b *batcher) linger(roundTrip time.Duration) {
	runtime.Gosched()
	if roundTrip < slowRoundTrip {
		return
	}
	began := time.Now()
	queued, lastArrival := b.queued(), began
	for yields := 0; yields < maxIdleYields && time.Since(lastArrival) < lingerIdle && time.Since(began) < roundTrip/8; yields++ {
		if now := b.queued(); now > queued {
			queued, lastArrival, yields = now, time.Now(), 0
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
func (b *batcher) nextBatch(batch []*call) []*call {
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
	var longestWait time.Duration
	batch = slices.DeleteFunc(batch, func(c *call) bool {
		left := c.deadline.Sub(began)
		if left <= 0 {
			c.finish(ids.Range{}, gaveUp(context.DeadlineExceeded, b.router.cause.Load()))
			return true
		}
		longestWait = max(longestWait, left)
		return false
	})
	if len(batch) == 0 {
		return batch
	}

	sent, waiting := split(batch)
	b.groups, b.requests = merge(b.groups[:cap(b.groups)], sent), b.requests[:0]
	for _, g := range b.groups {
		b.requests = append(b.requests, g.toProto())
	}

	n := b.router.current.Load()
	retry, f := b.exchange(n, sent, min(b.retries.attemptTimeout, max(longestWait, minExchangeTimeout)))
	batch = slices.Delete(batch, len(retry), len(batch)-len(waiting))
	if f == nil {
		b.router.succeeded()
		b.retries.succeeded(time.Since(began))
		return batch
	}
	b.router.failed(n, f)
	b.tasks.sleep(b.tasks.ctx, b.retries.failed(time.Since(began)))
	return batch
}

// split returns the calls of the next message, and those that wait for a later one.
func split(batch []*call) (sent, waiting []*call) {
	n := len(batch)
	for i := 0; i < n; i++ {
		if batchLimit := batch[i].batchLimit; batchLimit > 0 {
			n = min(n, max(i, batchLimit))
		}
	}
	return batch[:n], batch[n:]
}

// exchange finishes the calls that n answers. It returns the others, which it
// moves to the front of batch, and why.
func (b *batcher) exchange(n *node, batch []*call, timeout time.Duration) ([]*call, *failure) {
	if b.stream == nil || !b.stream.usableFor(n) {
		if b.stream != nil {
			b.stream.close()
		}
		b.stream = newStream(b.tasks.ctx, n)
	}
	reply, err := b.stream.exchange(b.requests, timeout)
	if err == nil {
		err = b.router.observeRoute(n, reply.GetRoute(), batch[0].sequence.name)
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
	messageRefused := len(batch) > 1 && (errors.Is(err, ids.ErrLimit) || errors.Is(err, ids.ErrDenied))
	var f *failure
	retry := batch[:0]
	for i, g := range b.groups {
		refusal := err
		if refusal == nil {
			refusal = results[i].GetError().AsError()
		}
		if refusal == nil {
			g.distribute(results[i].GetRange().AsRange())
			continue
		}
		for _, c := range g.calls {
			switch {
			case c.retriesAfter(refusal):
				c.inDoubt, retry = true, append(retry, c)
				if f == nil {
					f = newFailure(n, serverMessage, refusal.Error())
				}
			case messageRefused:
				c.batchLimit, retry = (len(batch)+1)/2, append(retry, c)
			case len(g.calls) > 1:
				c.noMerge, retry = true, append(retry, c)
			default:
				c.finish(ids.Range{}, refusal)
			}
		}
	}
	return retry, f
}
