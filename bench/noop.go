//go:build unix

package main

import (
	"context"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// noopVariable makes this program the no-op server, at the address that it holds.
const noopVariable = "BENCH_NOOP_LISTEN"

// noop serves idraft's API from a counter in memory. Its rate is the most that gRPC allows.
type noop struct {
	idraftv1.UnimplementedIDServiceServer
	idraftv1.UnimplementedAdminServiceServer
	route *idraftv1.Route
	last  atomic.Int64
}

func serveNoop(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	// These are the settings of the server in package rpc. Its interceptors are left out,
	// because they are part of the cost of idraft.
	server := grpc.NewServer(
		grpc.StaticStreamWindowSize(1<<20),
		grpc.StaticConnWindowSize(1<<20),
		grpc.MaxConcurrentStreams(4096),
		grpc.MaxRecvMsgSize(4<<20),
		grpc.MaxHeaderListSize(16<<10),
		grpc.NumStreamWorkers(64),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)
	defer runtime.KeepAlive(make([]byte, 12<<20)) // the same as a node's heap floor, which makes garbage collection rarer
	n := &noop{route: &idraftv1.Route{Cluster: "no-op", Leader: address}}
	idraftv1.RegisterIDServiceServer(server, n)
	idraftv1.RegisterAdminServiceServer(server, n)
	return server.Serve(listener)
}

// Status, Import and DeleteSequence are what the load generator needs to accept this
// server as a cluster.
func (n *noop) Status(context.Context, *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	self := &idraftv1.Member{Endpoint: n.route.GetLeader()}
	leader := &idraftv1.MemberStatus{Member: self, Role: idraftv1.MemberRole_MEMBER_ROLE_LEADER, Ready: true}
	return &idraftv1.StatusResponse{Self: self, Cluster: n.route.GetCluster(), Members: []*idraftv1.MemberStatus{leader}}, nil
}

func (*noop) Import(_ context.Context, req *idraftv1.ImportRequest) (*idraftv1.ImportResponse, error) {
	reply := &idraftv1.ImportResponse{}
	for range req.GetCounters() {
		reply.Results = append(reply.Results, &idraftv1.ImportResult{Action: idraftv1.ImportAction_IMPORT_ACTION_CREATE})
	}
	return reply, nil
}

func (*noop) DeleteSequence(context.Context, *idraftv1.DeleteSequenceRequest) (*idraftv1.DeleteSequenceResponse, error) {
	return &idraftv1.DeleteSequenceResponse{}, nil
}

func (n *noop) Describe(_ context.Context, req *idraftv1.DescribeRequest) (*idraftv1.DescribeResponse, error) {
	return &idraftv1.DescribeResponse{Definition: idraftv1.NewDefinition(ids.DefineCounter(req.GetSequence())), Route: n.route}, nil
}

func (n *noop) take(req *idraftv1.RangeRequest, into *idraftv1.Range) (seen uint64) {
	count := max(req.GetCount(), 1)
	last := n.last.Add(count)
	into.First, into.Count, into.Increment = last-count+1, count, 1
	return uint64(last)
}

func (n *noop) Range(_ context.Context, req *idraftv1.RangeRequest) (*idraftv1.RangeResponse, error) {
	reply := &idraftv1.RangeResponse{Range: &idraftv1.Range{}, Route: n.route}
	reply.Seen = n.take(req, reply.Range)
	return reply, nil
}

func (n *noop) Stream(stream idraftv1.IDService_StreamServer) error {
	for {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		requests := req.GetBatch().GetRequests()
		results := make([]*idraftv1.RangeResult, len(requests))
		backing := make([]struct {
			result idraftv1.RangeResult
			ids    idraftv1.Range
		}, len(requests))
		for i, request := range requests {
			m := &backing[i]
			m.result.Range, m.result.Seen = &m.ids, n.take(request, &m.ids)
			results[i] = &m.result
		}
		if err := stream.Send(&idraftv1.StreamResponse{Batch: &idraftv1.BatchResponse{Results: results, Route: n.route}}); err != nil {
			return err
		}
	}
}

// measureGRPC puts the modes that write nothing beside the no-op server.
func measureGRPC(ctx context.Context, l *lab) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	a, err := l.reserve(1)
	if err != nil {
		return err
	}
	if _, err := l.start(home{dir: l.dir}, []string{noopVariable + "=" + a[0]}, self); err != nil {
		return err
	}
	if err := l.awaitReady(ctx, listening(a[0])); err != nil {
		return err
	}
	c, err := l.startIdraft(ctx, 0)
	if err != nil {
		return err
	}
	leader := c.endpoints[c.leader]
	return l.recordBeside(ctx, c,
		c.sharedClient(ctx, orderedClient, ids.Ordered),
		source{noopStream, idraftTarget(ctx, a[0], "client", "", ids.Unique)},
		c.sharedClient(ctx, uniqueClient, ids.Unique),
		source{noopUnary, idraftTarget(ctx, a[0], "grpc", a[0], ids.Unique)},
		source{uniqueUnary, idraftTarget(ctx, leader, "grpc", leader, ids.Unique)})
}
