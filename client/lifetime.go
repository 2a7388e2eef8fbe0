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
