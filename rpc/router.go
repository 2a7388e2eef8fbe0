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
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// maxWait is the longest that a request waits for a leader. After that, the client
	// has a better chance on another node.
	maxWait = 5 * time.Second
	// The pause between attempts doubles from minPause to maxPause. A change of leader
	// ends a pause at once.
	minPause = 2 * time.Millisecond
	maxPause = 100 * time.Millisecond
)

// router brings a request to the leader.
type router struct {
	node      *cluster.Node
	allocator *alloc.Allocator
	// forwarder is nil for requests that have been forwarded already.
	forwarder *forwarder
}

// routedReply is a reply with a Route, which tells the client which cluster answered
// and, after forwarding, where the leader is.
type routedReply interface{ GetRoute() *idraftv1.Route }

// onLeader runs local if this node leads, and otherwise forwards req to the same method
// on the leader. While attempts fail with [ids.ErrUnavailable], as they do during an
// election, it tries again for up to waitLimit. A failed attempt may have taken effect,
// so the request must be safe to repeat.
func onLeader[Resp any](parent context.Context, r *router, method string, req proto.Message,
	local func(context.Context, *alloc.Leader) (*Resp, error),
) (*Resp, error) {
	ctx := withLazyTimeout(parent, waitLimit(parent))
	defer ctx.release()
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		view := r.node.View()
		var resp *Resp
		var err error
		switch leader := r.allocator.Leader(); {
		case leader != nil:
			resp, err = local(ctx, leader)
		case r.node.ClusterID() == "":
			return nil, cluster.ErrEmpty
		case r.node.Halted() != nil:
			return nil, r.node.WhyNotLeading()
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
			pause = minPause
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil, err
		}
	}
}

// waitLimit returns how long a request may wait for a leader. The wait ends a little
// before the caller's deadline, so that the caller learns why the call failed and does
// not get a bare timeout.
func waitLimit(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return maxWait
	}
	left := time.Until(deadline)
	return min(maxWait, left-min(left/10, 100*time.Millisecond))
}

// requireIf refuses a request that uses a feature which some member does not know. The node that
// takes the call checks this before it forwards, because a leader of the first release would drop
// the field and go on.
func (r *router) requireIf(used bool, feature fsm.Feature) error {
	// Once the log has used a version, every member knows it.
	if !used || r.node.State().Meta().Version >= feature.Since {
		return nil
	}
	return r.node.Require(feature)
}

func (r *router) route() *idraftv1.Route { return &idraftv1.Route{Cluster: r.node.ClusterID()} }

// forwarder calls the leader over the peer port. It makes one connection for each
// [cluster.View], and closes it when the node's view of who leads changes. That fails
// the calls that still wait on a silent leader, so that onLeader can retry them.
type forwarder struct {
	node *cluster.Node

	mu   sync.Mutex
	view *cluster.View
	conn *grpc.ClientConn
}

// forward calls a method on view's leader. It writes the leader's endpoint into the
// reply's Route, so that the client can call the leader directly next time.
func (f *forwarder) forward(ctx context.Context, view *cluster.View, method string, req, resp any) error {
	conn, err := f.connect(view)
	if err != nil {
		return err
	}
	if err := conn.Invoke(ctx, method, req, resp); err != nil {
		return forwardError(view.Leader, err)
	}
	if r, ok := resp.(routedReply); ok && r.GetRoute() != nil {
		r.GetRoute().Leader = view.Leader.Endpoint
	}
	return nil
}

// forwardError converts the error of a forwarded call. An error from the leader's
// handler has details. A status without them that means a timeout or a broken connection
// comes from gRPC itself, and is reported as a missing leader.
func forwardError(leader cluster.Member, err error) error {
	s := status.Convert(err)
	if code := s.Code(); len(s.Details()) == 0 && (code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled) {
		return ids.ErrUnavailable.Errorf("no leader: %s led last and does not answer (see `idraft status`)", leader.Name)
	}
	return idraftv1.FromStatus(err)
}

// connect returns the connection to view's leader, unless view is out of date.
func (f *forwarder) connect(view *cluster.View) (*grpc.ClientConn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if view.Context.Err() != nil {
		return nil, cluster.ErrNoLeader
	}
	if f.view == view {
		return f.conn, nil
	}
	conn, err := newLeaderConn(view.Context, func(ctx context.Context) (net.Conn, error) { return f.node.DialForward(ctx, view.Leader) })
	if err != nil {
		return nil, err
	}
	f.view, f.conn = view, conn
	return conn, nil
}

// newLeaderConn returns a connection whose calls all fail as soon as lifetime ends.
func newLeaderConn(lifetime context.Context, dial func(context.Context) (net.Conn, error)) (*grpc.ClientConn, error) {
	var socket atomic.Pointer[net.Conn]
	conn, err := grpc.NewClient("passthrough:///leader",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			dialed, err := dial(ctx)
			if err == nil {
				socket.Store(&dialed)
			}
			return dialed, err
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // the peer handshake has already identified the leader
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
	context.AfterFunc(lifetime, func() {
		// gRPC says goodbye before it fails the calls, and waits seconds to do so if a silent
		// leader has let the socket fill up.
		if s := socket.Load(); s != nil {
			_ = (*s).Close()
		}
		_ = conn.Close()
	})
	return conn, nil
}

// lazyDeadline is like the context of [context.WithTimeout], but starts its timer only
// when Done or Err is first called. Most requests are answered from memory and call
// neither, so they save the cost of a timer.
type lazyDeadline struct {
	context.Context
	at time.Time

	once    sync.Once
	armed   context.Context
	cancel  context.CancelFunc
	isArmed atomic.Bool
}

// withLazyTimeout returns a context that ends after timeout. The caller must call its
// release method.
func withLazyTimeout(parent context.Context, timeout time.Duration) *lazyDeadline {
	c := &lazyDeadline{Context: parent, at: time.Now().Add(timeout)}
	if earlier, ok := parent.Deadline(); ok && earlier.Before(c.at) {
		c.at = earlier
	}
	return c
}

// arm starts the timer, once, and returns the ordinary context that has it.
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

// Value asks the armed context once there is one. Package context finds a cancellable
// parent through Value, and would otherwise start a goroutine for each child to watch
// Done.
func (c *lazyDeadline) Value(key any) any {
	if c.isArmed.Load() {
		return c.armed.Value(key)
	}
	return c.Context.Value(key)
}

// release stops the timer if it was started, and otherwise keeps it from starting.
func (c *lazyDeadline) release() {
	c.once.Do(func() { c.armed = c.Context })
	if c.cancel != nil {
		c.cancel()
	}
}

// ensureRequestID checks a request ID, and makes one up if the client sent none. The FSM
// recognises a repeated request by its ID, which makes the retries of onLeader safe.
func ensureRequestID(id *string) error {
	if len(*id) > ids.MaxKeyBytes {
		return ids.ErrInvalid.Errorf("the request ID is %d bytes long; the limit is %d", len(*id), ids.MaxKeyBytes)
	}
	if *id == "" {
		*id = rand.Text()
	}
	return nil
}
