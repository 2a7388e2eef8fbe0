package client

import "context"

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
