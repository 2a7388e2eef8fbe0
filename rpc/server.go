// Package rpc is idraft's gRPC services. They validate a request, answer it on
// the leader or forward it there, and map errors to status codes. It is part of
// the idraft server and not for import; the API itself is in package idraftv1.
package rpc

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// flowWindow is fixed, which spares the pings that would size it.
	flowWindow        = 1 << 20
	maxStreamsPerConn = 4096
	streamWorkers     = 64
)

// Config configures a Server. Every field is required.
type Config struct {
	Node      *cluster.Node
	Allocator *alloc.Allocator
	// Now is the wall clock.
	Now     func() time.Time
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Server answers clients, and the requests that other members forward.
type Server struct {
	node      *cluster.Node
	public    *grpc.Server
	forwarded *grpc.Server
	// drain makes streams end after their next reply.
	drain context.CancelFunc
}

// NewServer returns a Server that does not listen yet.
func NewServer(cfg Config) *Server {
	draining, drain := context.WithCancel(context.Background())
	metrics := newMetrics(cfg.Metrics)
	serve := func(forwarder *forwarder, observe observer) *grpc.Server {
		edge := edge{log: cfg.Logger, observe: observe}
		server := grpc.NewServer(
			grpc.UnaryInterceptor(edge.unary),
			grpc.StreamInterceptor(edge.stream),
			grpc.StaticStreamWindowSize(flowWindow),
			grpc.StaticConnWindowSize(flowWindow),
			grpc.MaxConcurrentStreams(maxStreamsPerConn),
			grpc.NumStreamWorkers(streamWorkers),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		)
		r := &router{node: cfg.Node, allocator: cfg.Allocator, forwarder: forwarder}
		idraftv1.RegisterIDServiceServer(server, &idService{router: r, observe: observe, draining: draining})
		idraftv1.RegisterAdminServiceServer(server, &adminService{router: r, now: cfg.Now})
		return server
	}

	s := &Server{
		node:   cfg.Node,
		public: serve(&forwarder{node: cfg.Node}, metrics.observe),
		// The node that a client asked has counted the request, and a request is
		// forwarded once at most.
		forwarded: serve(nil, func(string, time.Time, error) {}),
		drain:     drain,
	}
	registerHealth(draining, s.public, cfg.Node)
	reflection.Register(s.public)
	return s
}

// Serve answers clients on listener until the Server is stopped.
func (s *Server) Serve(listener net.Listener) error {
	go func() { _ = s.forwarded.Serve(s.node.Forwarded()) }() // ends with the node
	if err := s.public.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Stop lets the calls in progress finish until ctx ends, and then cuts them off.
func (s *Server) Stop(ctx context.Context) {
	s.drain()
	defer context.AfterFunc(ctx, s.public.Stop)()
	s.public.GracefulStop()
	s.forwarded.Stop()
}
