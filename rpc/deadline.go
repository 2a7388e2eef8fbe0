package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// lazyDeadline is [context.WithTimeout] that sets no timer until somebody waits
// on it. Most requests are answered from memory and never do.
type lazyDeadline struct {
	context.Context
	at time.Time

	once    sync.Once
	armed   context.Context
	cancel  context.CancelFunc
	isArmed atomic.Bool
}

// withLazyTimeout returns a context whose release must be called.
func withLazyTimeout(parent context.Context, timeout time.Duration) *lazyDeadline {
	c := &lazyDeadline{Context: parent, at: time.Now().Add(timeout)}
	if earlier, ok := parent.Deadline(); ok && earlier.Before(c.at) {
		c.at = earlier
	}
	return c
}

func (c *lazyDeadline) arm() context.Context {
	c.once.Do(func() {
		c.armed, c.cancel = context.WithDeadline(c.Context, c.at)
		c.isArmed.Store(true)
	})
	return c.armed
}

func (c *lazyDeadline) Deadline() (time.Time, bool) { return c.at, true }
func (c *lazyDeadline) Done() <-chan struct{}       { return c.arm().Done() }
func (c *lazyDeadline) Err() error                  { return c.arm().Err() }

// Value lets a child context find the armed one, and so do without a goroutine.
func (c *lazyDeadline) Value(key any) any {
	if c.isArmed.Load() {
		return c.armed.Value(key)
	}
	return c.Context.Value(key)
}

func (c *lazyDeadline) release() {
	c.once.Do(func() { c.armed = c.Context })
	if c.cancel != nil {
		c.cancel()
	}
}
