package rpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// watchInterval is how often the health status is refreshed for callers of Watch.
const watchInterval = 250 * time.Millisecond

// healthService reports SERVING while the node is ready.
type healthService struct {
	*health.Server
	ready func() error
}

// registerHealth adds the health service to server, and keeps its status up to date
// until ctx ends.
func registerHealth(ctx context.Context, server grpc.ServiceRegistrar, ready func() error) {
	h := healthService{Server: health.NewServer(), ready: ready}
	h.refresh()
	healthpb.RegisterHealthServer(server, h)
	go func() {
		ticker := time.NewTicker(watchInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				h.refresh()
			case <-ctx.Done():
				h.Shutdown()
				return
			}
		}
	}()
}

func (h healthService) Check(ctx context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	h.refresh()
	return h.Server.Check(ctx, req)
}

func (h healthService) refresh() {
	state := healthpb.HealthCheckResponse_SERVING
	if h.ready() != nil {
		state = healthpb.HealthCheckResponse_NOT_SERVING
	}
	for _, service := range []string{"", idraftv1.IDService_ServiceDesc.ServiceName, idraftv1.AdminService_ServiceDesc.ServiceName} {
		h.SetServingStatus(service, state)
	}
}
