package rpc

import (
	"context"
	"errors"
	"time"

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
