package rpc

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// A node without an admin token file is open: it takes every caller for an admin. One
// such member would let anyone make an admin token for the whole cluster. So once the
// cluster requires tokens, that member accepts only stored tokens.

const adminTokenMissing = "this node was started without --admin-token-file in a cluster that requires tokens, " +
	"so it accepts only tokens made by `idraft token create`: restart it with --admin-token-file, " +
	"or run `idraft cluster open` as an admin to let every caller do everything"

var errAdminTokenMissing = ids.ErrUnauthenticated.Errorf(adminTokenMissing)

// lacksAdminToken reports whether the node would be open, if its cluster allowed that.
func (a *authorizer) lacksAdminToken() bool { return a.adminHash == "" && a.node.TokensRequired() }

// Ready returns nil if the node should be sent clients, and otherwise the reason why not.
// A node that lacks its admin token still votes and serves stored tokens. But it refuses
// callers that the other members accept, so a load balancer should pass it over, and a
// rolling restart should stop at it.
func (s *Server) Ready() error {
	err := s.node.Ready()
	if err == nil && s.authorizer.lacksAdminToken() {
		return ids.ErrUnavailable.Errorf(adminTokenMissing)
	}
	return err
}

// reportMissingToken exports whether the node lacks its admin token, and logs each change
// of that until ctx ends.
func (a *authorizer) reportMissingToken(ctx context.Context, log *slog.Logger, registry prometheus.Registerer) {
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "idraft_admin_token_missing", Help: "Whether the node has no admin token file in a cluster that requires tokens.",
	}, func() float64 {
		if a.lacksAdminToken() {
			return 1
		}
		return 0
	})
	if a.adminHash != "" {
		return
	}
	go func() {
		for before := false; ctx.Err() == nil; {
			switch now := a.lacksAdminToken(); {
			case now && !before:
				log.Error("refusing callers", "err", errAdminTokenMissing)
				before = true
			case before && !now:
				log.Warn("the cluster has been opened, so every caller of this node is an admin")
				before = false
			}
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
	}()
}

// uncheckedHeader marks an admin's call that an open node has accepted. A member that is
// new, or was away, may hear of a leader a moment before it hears that tokens are required.
// The leader therefore has the last word if such a call is forwarded.
const uncheckedHeader = "idraft-unchecked"

func markUnchecked(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, uncheckedHeader, "1")
}

// refuseUnchecked returns an error for a forwarded call that has the mark, if the cluster
// requires tokens.
func refuseUnchecked(ctx context.Context, node *cluster.Node, method string) error {
	if node.TokensRequired() && policies[method].access.administrative() && metadata.ValueFromIncomingContext(ctx, uncheckedHeader) != nil {
		return errAdminTokenMissing
	}
	return nil
}

// uncheckedStream is an admin's stream on an open node. It sends nothing more once the node
// has heard that tokens are required, since a backup may have waited for the node to join.
type uncheckedStream struct {
	grpc.ServerStream
	authorizer *authorizer
}

func (s uncheckedStream) SendMsg(m any) error {
	if s.authorizer.lacksAdminToken() {
		return errAdminTokenMissing
	}
	return s.ServerStream.SendMsg(m)
}

// OpenCluster needs no leader, since the requirement of tokens is not in the log.
func (s *adminService) OpenCluster(ctx context.Context, _ *idraftv1.OpenClusterRequest) (*idraftv1.OpenClusterResponse, error) {
	if s.node.ClusterID() == "" {
		return nil, cluster.ErrEmpty
	}
	// As far as this node knew, the cluster was open already. If it was wrong, a caller
	// that it has not checked must not make it so.
	if marks, _ := metadata.FromOutgoingContext(ctx); marks[uncheckedHeader] != nil {
		return new(idraftv1.OpenClusterResponse), nil
	}
	return new(idraftv1.OpenClusterResponse), s.node.OpenToAnyone(ctx)
}
