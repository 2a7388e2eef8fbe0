package e2e

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var services = []string{"idraft.v1.IDService", "idraft.v1.AdminService"}

func TestPlainStubThroughAFollower(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t)
	ctx, leader, follower := callContext(t), c.nodes[0], c.nodes[1]
	stub := follower.stub()
	create := &idraftv1.CreateSequenceRequest{Definition: &idraftv1.Definition{Name: "订单:{eu}/1", Max: new(int64(1003))}}
	name := create.GetDefinition().GetName()
	_, err := follower.admin().CreateSequence(ctx, create)
	must.Succeed(t, err)

	listed, err := stub.Next(ctx, &idraftv1.NextRequest{Sequence: name, Count: new(int64(3))})
	must.Succeed(t, err)
	if !slices.Equal(listed.GetIds(), []int64{1, 2, 3}) || listed.GetRoute().GetLeader() != leader.endpoint {
		t.Errorf("Next gave %v; the leader is at %s", listed, leader.endpoint)
	}
	taken, err := stub.Range(ctx, &idraftv1.RangeRequest{Sequence: name})
	must.Succeed(t, err)
	if r := taken.GetRange(); r.GetFirst() != 4 || r.GetCount() != 1000 {
		t.Errorf("Range gave %v", r)
	}

	_, err = stub.Next(ctx, &idraftv1.NextRequest{Sequence: name})
	wantStatus(t, err, codes.OutOfRange, "exhausted")
	_, err = stub.Next(ctx, &idraftv1.NextRequest{Sequence: "missing"})
	wantStatus(t, err, codes.NotFound, "missing")
	_, err = stub.Range(ctx, &idraftv1.RangeRequest{Sequence: name, Count: new(int64(0))})
	wantStatus(t, err, codes.InvalidArgument, "count")
	_, err = follower.admin().CreateSequence(ctx, create)
	wantStatus(t, err, codes.AlreadyExists, name)
}

func TestReflection(t *testing.T) {
	t.Parallel()
	n := newCluster(t, 1).nodes[0]
	n.start()
	stream, err := reflectionpb.NewServerReflectionClient(n.conn).ServerReflectionInfo(callContext(t))
	must.Succeed(t, err)
	ask := func(request *reflectionpb.ServerReflectionRequest) *reflectionpb.ServerReflectionResponse {
		must.Succeed(t, stream.Send(request))
		reply, err := stream.Recv()
		must.Succeed(t, err)
		return reply
	}

	listed := ask(&reflectionpb.ServerReflectionRequest{MessageRequest: new(reflectionpb.ServerReflectionRequest_ListServices)})
	for _, service := range append(services, "grpc.health.v1.Health") {
		wantText(t, listed.String(), service)
		reply := ask(&reflectionpb.ServerReflectionRequest{
			MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
		})
		if len(reply.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
			t.Errorf("%s has no descriptor: %v", service, reply)
		}
	}
}

func TestHealthFollowsReadiness(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	n := c.nodes[0]
	await := func(want healthpb.HealthCheckResponse_ServingStatus) {
		t.Helper()
		for _, service := range append(services, "") {
			must.Eventually(t, fmt.Sprintf("service %q to be %v", service, want), func() error {
				reply, err := healthpb.NewHealthClient(n.conn).Check(callContext(t), &healthpb.HealthCheckRequest{Service: service})
				if err == nil && reply.GetStatus() != want {
					err = fmt.Errorf("it is %v", reply.GetStatus())
				}
				return err
			})
		}
	}

	each(c.nodes, (*node).start)
	await(healthpb.HealthCheckResponse_NOT_SERVING)
	c.cli("cluster", "init").succeeds()
	await(healthpb.HealthCheckResponse_SERVING)
	each(c.except(n), (*node).kill)
	await(healthpb.HealthCheckResponse_NOT_SERVING)
}
