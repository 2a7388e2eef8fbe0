package client

import (
	"context"
	"sync"
	"time"
)

// lifetime owns the goroutines of a client.
type taskGroup struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // orders spawn before end's wait
	running sync.WaitGroup
}

func newTaskGroup() *taskGroup {
	t := &taskGroup{}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// spawn runs f in a goroutine, unless the lifetime has ended.
func (t *taskGroup) spawn(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped() {
		t.running.Go(f)
	}
}

func (t *taskGroup) stopped() bool { return t.ctx.Err() != nil }

// end returns once every goroutine has.
func (t *taskGroup) stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}

// sleep waits for d, or until ctx or the lifetime ends.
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

// flight is a request whose outcome several callers wait for. A refusal binds
// only those who arrived before it was sent: the others may have just removed
// its cause, and ask again.
type future struct {
	done chan struct{}
	// refusal is set before done closes. It is nil if the outcome is unknown.
	refusal error
}

func newFuture() *future { return &future{done: make(chan struct{})} }

// await returns nil once f has landed, or the reason to stop waiting.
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
