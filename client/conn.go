package client

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// failoverConn is the connection that [Client.Conn] returns.
type failoverConn struct {
	life    *lifetime
	router  *router
	timeout time.Duration
}

// Invoke tries one node after another until one answers or ctx ends.
func (c *failoverConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := withDefaultTimeout(ctx, c.timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	pace := newPace(len(c.router.listed))
	var trouble *failure
	for {
		began := time.Now()
		switch {
		case c.life.ended():
			return ErrClosed
		case ctx.Err() != nil:
			return gaveUp(ctx.Err(), trouble)
		case !began.Before(deadline):
			// The context's timer lags; another attempt would blame a sound node.
			return gaveUp(context.DeadlineExceeded, trouble)
		}

		n := c.router.current.Load()
		attempt, cancel := context.WithTimeout(ctx, pace.patience)
		err := n.conn.Invoke(attempt, method, request, reply, options...)
		cancel()
		if err == nil {
			err = c.observe(n, request, reply)
		}
		f := classify(n, err)
		if f == nil {
			c.router.succeeded()
			return idraftv1.FromStatus(err)
		}
		if ctx.Err() != nil && time.Now().Before(deadline) {
			continue // cancelled, which is no fault of the node
		}
		trouble = moreTelling(trouble, f)
		c.router.failed(n, f)
		c.life.sleep(ctx, pace.failed(time.Since(began)))
	}
}

func (c *failoverConn) observe(n *node, request, reply any) error {
	routed, ok := reply.(interface{ GetRoute() *idraftv1.Route })
	if !ok {
		return nil
	}
	var sequence string
	if named, ok := request.(interface{ GetSequence() string }); ok {
		sequence = named.GetSequence()
	}
	return c.router.observe(n, routed.GetRoute(), sequence)
}

// NewStream opens a stream to the current node. If that fails, the next call
// goes to another.
func (c *failoverConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if c.life.ended() {
		return nil, ErrClosed
	}
	n := c.router.current.Load()
	stream, err := n.conn.NewStream(ctx, desc, method, options...)
	if f := classify(n, err); f != nil && ctx.Err() == nil {
		c.router.failed(n, f)
	}
	return stream, idraftv1.FromStatus(err)
}
