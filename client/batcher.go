package client

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// maxQueued is how many calls may wait for a batch. Further ones get ErrLimit.
	maxQueued = 1 << 16
	// minExchangeTimeout is the least time that a node is given to reply, even if
	// every caller's deadline is sooner. A timeout closes the stream and moves the
	// client to another node, which a hurried caller must not do to a healthy one.
	minExchangeTimeout = 25 * time.Millisecond
	// slowRoundTrip is the round trip from which the batcher lingers. One this slow
	// has waited for a disk or a network, so a fuller batch is worth a short delay.
	slowRoundTrip = time.Millisecond
	// lingerIdle ends the lingering when no call has arrived for this long.
	lingerIdle = 20 * time.Microsecond
	// maxIdleYields ends the lingering on a clock that stands still while
	// goroutines run, as that of testing/synctest does. On a real clock, lingerIdle
	// passes first.
	maxIdleYields = 256
)

// batcher sends all of a client's requests for ranges, and retries them. One
// goroutine, run, has one message in flight at a time; the calls that arrive
// meanwhile wait in the queue and form the next batch.
//
// A call is answered only by a message that was sent after the call was queued.
// Ordered sequences depend on this: an earlier message could be granted IDs below
// one that another client had received before the call began.
type batcher struct {
	tasks   *taskGroup
	router  *router
	timeout time.Duration
	calls   sync.Pool
	wake    chan struct{}

	mu     sync.Mutex
	queue  []*call
	closed bool

	// Only run's goroutine uses the fields below. groups[i] holds the calls for
	// which requests[i] is sent, and both slices are reused between messages.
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

// do queues req and waits for its range, for a refusal, or until ctx or the default
// timeout ends. The texts in req must have been validated, because one that
// cannot be marshalled would fail every call in its batch.
func (b *batcher) do(ctx context.Context, req rangeRequest) (grant, error) {
	if err := ctx.Err(); err != nil {
		return grant{}, gaveUp(err, nil)
	}
	c, _ := b.calls.Get().(*call)
	c.rangeRequest, c.inDoubt, c.noMerge, c.alone = req, false, false, false
	var timedOut <-chan time.Time
	var bounded bool
	if c.deadline, bounded = ctx.Deadline(); !bounded {
		c.deadline = time.Now().Add(b.timeout)
		c.timer.Reset(b.timeout)
		timedOut = c.timer.C
	}
	if err := b.enqueue(c); err != nil {
		return grant{}, err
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
	// The batcher may still write to c, so c does not go back to the pool.
	c.abandoned.Store(true)
	return grant{}, gaveUp(ctxErr, b.router.cause.Load())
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

// run sends batches until the client closes, and then fails the remaining calls
// with ErrClosed. Between attempts, batch holds the calls that have no answer yet.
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
		c.finish(grant{}, ErrClosed)
	}
	b.queue, b.closed = nil, true
}

// linger delays the next batch, so that the callers who were just answered can join
// it: they often call again at once. Without the delay, busy callers would split
// into two half-sized batches that alternate. After a fast round trip it only
// yields once. After a slow one it waits while calls keep arriving, for at most an
// eighth of that round trip.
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

// nextBatch takes the calls left over from the last attempt, and appends queued
// calls up to [ids.MaxBatch]. It drops the calls whose callers have given up.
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

// attempt sends one message to the current node, and returns the calls of batch
// that still need an answer: those to retry, and then those that were held back.
// Calls whose deadline has passed fail without being sent. After a failure it moves
// the router to another node, and pauses if the retry policy says so.
func (b *batcher) attempt(batch []*call) []*call {
	began := time.Now()
	var longestWait time.Duration
	batch = slices.DeleteFunc(batch, func(c *call) bool {
		left := c.deadline.Sub(began)
		if left <= 0 {
			c.finish(grant{}, gaveUp(context.DeadlineExceeded, b.router.cause.Load()))
			return true
		}
		longestWait = max(longestWait, left)
		return false
	})
	if len(batch) == 0 {
		return batch
	}

	sent, unsent := batch, batch[len(batch):]
	if batch[0].alone { // retries come first in a batch, so only the first call need be asked
		sent, unsent = batch[:1], batch[1:]
	}
	b.groups, b.requests = merge(b.groups[:cap(b.groups)], sent), b.requests[:0]
	for _, g := range b.groups {
		b.requests = append(b.requests, g.toProto())
	}

	n := b.router.current.Load()
	retry, f := b.exchange(n, sent, min(b.retries.attemptTimeout, max(longestWait, minExchangeTimeout)))
	// exchange has moved the calls to retry to the front of batch. Remove the slots
	// between them and the unsent calls.
	batch = slices.Delete(batch, len(retry), len(batch)-len(unsent))
	if f == nil {
		took := time.Since(began)
		b.router.succeeded()
		b.router.detector.observe(took)
		b.retries.succeeded(took)
		return batch
	}
	b.router.failed(n, f)
	b.tasks.sleep(b.tasks.ctx, b.retries.failed(time.Since(began)))
	return batch
}

// exchange sends b.requests, which were made from batch, to n. It finishes each
// call that gets a range or a final error, and returns the others for a retry,
// moved to the front of batch. It also returns a failure if the retry should go to
// another node. Calls that are retried only to find out which of them a refusal was
// meant for go to the same node, at once.
func (b *batcher) exchange(n *node, batch []*call, timeout time.Duration) ([]*call, *failure) {
	if b.stream == nil || !b.stream.usableFor(n) {
		if b.stream != nil {
			b.stream.close()
		}
		b.stream = newStream(b.tasks.ctx, n, &b.router.detector)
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
			// The outcome is unknown: the node may have granted any of the
			// requests.
			for _, c := range batch {
				c.inDoubt = true
			}
			return batch, f
		}
		err = idraftv1.FromStatus(err)
	}

	separate := len(batch) > 1 && refusedForOne(err)
	var f *failure
	retry := batch[:0]
	for i, g := range b.groups {
		requestErr := err
		if requestErr == nil {
			requestErr = results[i].GetError().AsError()
		}
		if requestErr == nil {
			g.distribute(results[i])
			continue
		}
		for _, c := range g.calls {
			switch {
			case separate:
				c.alone, retry = true, append(retry, c)
			case c.retriesAfter(requestErr):
				// The call may have been granted. Retry it unchanged on the next
				// node.
				c.inDoubt, retry = true, append(retry, c)
				if f == nil {
					f = newFailure(n, serverMessage, requestErr.Error())
				}
			case err == nil && len(g.calls) > 1:
				// Several calls were merged into this request, so the refusal may
				// be due to another call or to their total count. Retry each in a
				// request of its own. That cannot help if the whole message was
				// refused, and would add to the load of a node that has too much.
				c.noMerge, retry = true, append(retry, c)
			default:
				c.finish(grant{}, requestErr)
			}
		}
	}
	return retry, f
}
