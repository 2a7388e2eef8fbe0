package client

import (
	"context"
	"sync"
	"time"
)

// taskGroup owns the background goroutines of a client. Its context is cancelled
// when the client closes.
type taskGroup struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // keeps spawn from adding a goroutine once stop is waiting
	running sync.WaitGroup
}

func newTaskGroup() *taskGroup {
	t := &taskGroup{}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// spawn runs f in a goroutine. Once the group has stopped, it does nothing.
func (t *taskGroup) spawn(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped() {
		t.running.Go(f)
	}
}

func (t *taskGroup) stopped() bool { return t.ctx.Err() != nil }

// stop cancels the group's context and waits until every goroutine has returned.
func (t *taskGroup) stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}

// sleep waits for d, or until ctx ends or the group stops.
func (t *taskGroup) sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-t.ctx.Done():
	}
}

// withDefaultTimeout gives ctx a deadline if it has none.
func withDefaultTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if _, bounded := ctx.Deadline(); bounded {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, timeout)
}

// future is the outcome of one request that several callers wait for: the fetch of
// a definition, a refill, or an attempt to get a lease. It carries no value. A
// caller that wakes looks at the shared state again, and waits for another request
// if that still lacks what it needs.
//
// A refusal applies only to callers that arrived before the request was sent. A
// later caller may have just removed the cause, for example by creating the
// sequence or raising its max, so it ignores the refusal and asks again.
type future struct {
	done chan struct{}
	// refusal is the final error of the request, and is set before done is closed.
	// It is nil after a success, and also after an unknown outcome.
	refusal error
}

func newFuture() *future { return &future{done: make(chan struct{})} }

// await returns nil once f is done, whatever its outcome. It returns an error if
// ctx ends or the client closes first.
func (c *Client) await(ctx context.Context, f *future) error {
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return gaveUp(ctx.Err(), c.router.cause.Load())
	case <-c.tasks.ctx.Done():
		return ErrClosed
	}
}
