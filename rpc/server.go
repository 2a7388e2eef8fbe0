package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/reflection"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// flowWindow is the HTTP/2 flow-control window. With a fixed size, gRPC does not send
	// the pings by which it would otherwise estimate one.
	flowWindow        = 1 << 20
	maxStreamsPerConn = 4096
	streamWorkers     = 64
	maxMessage        = 4 << 20
	maxHeaders        = 16 << 10
	handshakeTimeout  = 10 * time.Second
)

// Config configures a Server.
type Config struct {
	// TLS is nil for plaintext.
	TLS *tls.Config
	// AdminToken is the token from the node's file. If it is empty, every caller is an
	// admin, unless the cluster requires tokens.
	AdminToken string
	// Anonymous holds patterns for the sequences that need no token.
	Anonymous []string
	// Audit receives the calls that policies marks as audited.
	Audit *slog.Logger

	Node      *cluster.Node
	Allocator *alloc.Allocator
	// Budget bounds what callers make the node use.
	Budget *budget.Budget
	// Now is the wall clock.
	Now     func() time.Time
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Server answers clients, and the requests that other members forward.
type Server struct {
	node       *cluster.Node
	authorizer *authorizer
	// public serves clients, and forwarded serves other members on the peer port.
	public    *grpc.Server
	forwarded *grpc.Server
	local     *localConn
	// drain tells batching streams to end after their next reply, and makes the health
	// service report NOT_SERVING.
	drain context.CancelFunc
	// connsOpen ends when closeConns is called, which closes every client's connection.
	connsOpen  context.Context
	closeConns context.CancelFunc
}

// NewServer returns a Server that does not listen yet.
func NewServer(cfg Config) *Server {
	draining, drain := context.WithCancel(context.Background())
	s := &Server{node: cfg.Node, authorizer: &authorizer{node: cfg.Node, anonymous: cfg.Anonymous}, drain: drain}
	s.connsOpen, s.closeConns = context.WithCancel(context.Background())
	if cfg.AdminToken != "" {
		s.authorizer.adminHash = auth.Hash(cfg.AdminToken)
	}
	register := func(to grpc.ServiceRegistrar, forwarder *forwarder, intercept grpc.UnaryServerInterceptor) {
		r := &router{node: cfg.Node, allocator: cfg.Allocator, forwarder: forwarder}
		idraftv1.RegisterIDServiceServer(to, &idService{router: r, authorizer: s.authorizer, intercept: intercept, draining: draining})
		idraftv1.RegisterAdminServiceServer(to, statusService{&adminService{router: r, authorizer: s.authorizer, now: cfg.Now}, s.Ready})
	}

	clients := &interceptor{
		log: cfg.Logger, authorizer: s.authorizer, budget: cfg.Budget, audit: newAuditor(cfg.Audit),
		alarm: newAlarmRaiser(cfg.Node, cfg.Logger, cfg.Metrics), metrics: newMetrics(cfg.Metrics),
	}
	security := insecure.NewCredentials()
	if cfg.TLS != nil {
		security = credentials.NewTLS(cfg.TLS)
	}
	toLeader := &forwarder{node: cfg.Node}
	s.local = newLocalConn(clients)
	register(s.local, toLeader, clients.unary)
	s.public = newGRPCServer(clients.unary, grpc.StreamInterceptor(clients.stream),
		grpc.Creds(meteredCredentials{security}), grpc.InTapHandle(openStream), grpc.ReadBufferSize(0), grpc.ForceServerCodecV2(rawCodec{}),
		// A pooled buffer can be several times as large as the frame that the meter counts.
		experimental.BufferPool(mem.NopBufferPool{}))
	public := codingServer{s.public, clients}
	register(public, toLeader, clients.unary)
	registerHealth(draining, public, s.Ready)
	reflection.Register(public)

	members := forwardedInterceptor(cfg.Node, cfg.Budget, cfg.Logger)
	s.forwarded = newGRPCServer(members)
	register(s.forwarded, nil, members) // without a forwarder, so that a request is forwarded at most once
	s.authorizer.reportMissingToken(draining, cfg.Logger, cfg.Metrics)
	return s
}

func newGRPCServer(intercept grpc.UnaryServerInterceptor, options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.UnaryInterceptor(intercept),
		grpc.StaticStreamWindowSize(flowWindow),
		grpc.StaticConnWindowSize(flowWindow),
		grpc.MaxConcurrentStreams(maxStreamsPerConn),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.MaxHeaderListSize(maxHeaders),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)...)
}

// Local returns an in-memory connection for the HTTP and Redis fronts of this node.
func (s *Server) Local() grpc.ClientConnInterface { return s.local }

// Identify returns the rights of a token. An empty token stands for a caller without
// one.
func (s *Server) Identify(ctx context.Context, token string) (auth.Rights, error) {
	return s.authorizer.authenticate(ctx, token)
}

// Serve answers clients until the Server is stopped. listener must be one of the Budget.
func (s *Server) Serve(listener net.Listener) error {
	go func() { _ = s.forwarded.Serve(s.node.Forwarded()) }() // returns when the node closes that listener
	if err := s.public.Serve(closingListener{listener, s.connsOpen}); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Stop lets the calls in progress finish until ctx ends, and then closes their
// connections.
func (s *Server) Stop(ctx context.Context) {
	s.drain()
	defer context.AfterFunc(ctx, func() {
		s.closeConns()
		s.public.Stop()
	})()
	s.public.GracefulStop()
	s.forwarded.Stop()
}

// closingListener closes the connections that it accepted when ctx ends. Without it, a
// client that connects and sends nothing would delay a shutdown: even gRPC's Stop waits
// for a handshake in progress.
type closingListener struct {
	net.Listener
	ctx context.Context
}

func (l closingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return closingConn{Conn: conn, stopWatching: context.AfterFunc(l.ctx, func() { _ = conn.Close() })}, nil
}

type closingConn struct {
	net.Conn
	// stopWatching cancels the callback that would close the connection.
	stopWatching func() bool
}

// NetConn lets [budget.ConnOf] find the connection beneath.
func (c closingConn) NetConn() net.Conn { return c.Conn }

func (c closingConn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}
