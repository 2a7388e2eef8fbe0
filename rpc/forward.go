package rpc

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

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
