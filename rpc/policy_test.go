package rpc

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// openServer returns the Server of an empty node that has no admin token, so that
// every caller is an admin.
func openServer(t *testing.T) *Server {
	t.Helper()
	dir, err := cluster.Lock(t.TempDir())
	must.Succeed(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	log, metrics := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	node, err := cluster.Open(cluster.Config{
		Name: "n1", Dir: dir, Listener: listener, ElectionTimeout: time.Second, Now: time.Now, Logger: log, Metrics: metrics,
	})
	must.Succeed(t, err)
	s := NewServer(Config{Node: node, Budget: budget.New(budget.Config{}), Audit: log, Logger: log, Metrics: metrics})
	t.Cleanup(func() {
		s.Stop(t.Context())
		must.Succeed(t, node.Close())
	})
	return s
}

func TestPoliciesListExactlyTheServedMethods(t *testing.T) {
	served := make(map[string]bool)
	for service, info := range openServer(t).public.GetServiceInfo() {
		for _, m := range info.Methods {
			method := "/" + service + "/" + m.Name
			served[method] = true
			if policies[method].access == nobody {
				t.Errorf("%s is served and has no row in policies", method)
			}
		}
	}
	for method := range policies {
		if !served[method] {
			t.Errorf("%s has a row in policies and is not served", method)
		}
	}
}

func TestAMethodWithoutARowIsRefusedEvenToAnAdmin(t *testing.T) {
	const method = "/idraft.v1.AdminService/Unlisted"
	i := &interceptor{authorizer: new(authorizer), metrics: newMetrics(prometheus.NewRegistry())}
	_, unaryErr := i.unary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: method},
		func(context.Context, any) (any, error) { return nil, nil })
	streamErr := i.stream(nil, idleStream{}, &grpc.StreamServerInfo{FullMethod: method},
		func(any, grpc.ServerStream) error { return nil })
	for _, err := range []error{unaryErr, streamErr} {
		if !errors.Is(idraftv1.FromStatus(err), ids.ErrDenied) {
			t.Errorf("got %v, want a refusal", err)
		}
	}
}

// idleStream is a stream that has only a context.
type idleStream struct{ grpc.ServerStream }

func (idleStream) Context() context.Context { return context.Background() }
