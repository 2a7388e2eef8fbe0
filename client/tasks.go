package client

import (
	"context"
	"sync"
	"time"
)

// lifetime owns the goroutines of a client.
type lifetime struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // orders spawn before end's wait
	running sync.WaitGroup
}

func newLifetime() *lifetime {
	l := &lifetime{}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

// spawn runs f in a goroutine, unless the lifetime has ended.
func (l *lifetime) spawn(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended() {
		l.running.Go(f)
	}
}

func (l *lifetime) ended() bool { return l.ctx.Err() != nil }

// end returns once every goroutine has.
func (l *lifetime) end() {
	l.mu.Lock()
	l.cancel()
	l.mu.Unlock()
	l.running.Wait()
}

// sleep waits for d, or until ctx or the lifetime ends.
func (l *lifetime) sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-l.ctx.Done():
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
type flight struct {
	done chan struct{}
	// refusal is set before done closes. It is nil if the outcome is unknown.
	refusal error
}

func newFlight() *flight { return &flight{done: make(chan struct{})} }

// await returns nil once f has landed, or the reason to stop waiting.
func (c *Client) await(ctx context.Context, f *flight) error {
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return gaveUp(ctx.Err(), c.router.trouble.Load())
	case <-c.life.ctx.Done():
		return ErrClosed
	}
}
