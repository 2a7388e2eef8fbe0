package rpc

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// maxWait is the longest that a request waits for a leader. By then its
	// client does better on another node.
	maxWait = 5 * time.Second
	// The pauses between attempts while a leader is known and does not serve.
	firstPause = 2 * time.Millisecond
	lastPause  = 100 * time.Millisecond
)

// router brings a request to the leader.
type router struct {
	node      *cluster.Node
	allocator *alloc.Allocator
	// forwarder is nil for requests that have been forwarded already.
	forwarder *forwarder
}

// routed is a reply that says who answered.
type routed interface{ GetRoute() *idraftv1.Route }

// onLeader runs local if this node leads, and otherwise forwards req to the same
// method on the leader. It tries again through an election, so the request must
// be safe to repeat after an unknown outcome.
func onLeader[Resp any](parent context.Context, r *router, method string, req proto.Message,
	local func(context.Context, *alloc.Leader) (*Resp, error),
) (*Resp, error) {
	ctx := withLazyTimeout(parent, patience(parent))
	defer ctx.release()
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		view := r.node.View()
		var resp *Resp
		var err error
		switch leader := r.allocator.Leader(); {
		case leader != nil:
			resp, err = local(ctx, leader)
		case r.node.ClusterID() == "":
			return nil, cluster.ErrEmpty
		case view.Leader.ID == "" && r.node.Removed():
			return nil, cluster.ErrNotMember
		case r.forwarder != nil && view.Leader.ID != "" && view.Leader.ID != r.node.Self().ID:
			resp = new(Resp)
			err = r.forwarder.forward(ctx, view, method, req, resp)
		default:
			err = r.node.WhyNotLeading()
		}
		if err == nil {
			return resp, nil
		}
		if !errors.Is(err, ids.ErrUnavailable) || r.forwarder == nil {
			return nil, err
		}
		select {
		case <-view.Context.Done():
			pause = firstPause
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil, err
		}
	}
}

// patience ends a little before the caller's, so that it gets the reason for a
// failure and not a bare timeout.
func patience(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return maxWait
	}
	left := time.Until(deadline)
	return min(maxWait, left-min(left/10, 100*time.Millisecond))
}

func (r *router) route() *idraftv1.Route { return &idraftv1.Route{Cluster: r.node.ClusterID()} }

// forwarder calls the leader over the peer port. Its connection ends with the
// view that it was made for, which frees the calls that wait on a silent leader.
type forwarder struct {
	node *cluster.Node

	mu   sync.Mutex
	view *cluster.View
	conn *grpc.ClientConn
}

func (f *forwarder) forward(ctx context.Context, view *cluster.View, method string, req, resp any) error {
	conn, err := f.connect(view)
	if err != nil {
		return err
	}
	if err := conn.Invoke(ctx, method, req, resp); err != nil {
		return forwardError(view.Leader, err)
	}
	if r, ok := resp.(routed); ok && r.GetRoute() != nil {
		r.GetRoute().Leader = view.Leader.Endpoint
	}
	return nil
}

func forwardError(leader cluster.Member, err error) error {
	s := status.Convert(err)
	if code := s.Code(); len(s.Details()) == 0 && (code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled) {
		return ids.ErrUnavailable.Errorf("no leader: %s led last and does not answer (see `idraft status`)", leader.Name)
	}
	return idraftv1.FromStatus(err)
}

func (f *forwarder) connect(view *cluster.View) (*grpc.ClientConn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if view.Context.Err() != nil {
		return nil, cluster.ErrNoLeader
	}
	if f.view == view {
		return f.conn, nil
	}
	conn, err := grpc.NewClient("passthrough:///leader",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return f.node.DialForward(ctx, view.Leader) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // the peer connection has proved who is there
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: 2 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithStaticStreamWindowSize(flowWindow),
		grpc.WithStaticConnWindowSize(flowWindow),
	)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(view.Context, func() { _ = conn.Close() })
	f.view, f.conn = view, conn
	return conn, nil
}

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

// ensureRequestID makes this node's own retries safe for a caller that sent no ID.
func ensureRequestID(id *string) error {
	if len(*id) > ids.MaxKeyBytes {
		return ids.ErrInvalid.Errorf("the request ID is %d bytes long; the limit is %d", len(*id), ids.MaxKeyBytes)
	}
	if *id == "" {
		*id = rand.Text()
	}
	return nil
}
