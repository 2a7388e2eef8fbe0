// Package rpc is idraft's gRPC services. They authorise and validate a request,
// answer it on the leader or forward it there, and map errors to status codes. It
// is part of the idraft server and not for import; the API itself is in package
// idraftv1.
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
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// flowWindow is fixed, which spares the pings that would size it.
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
	// AdminToken is empty if everything is open.
	AdminToken string
	// Anonymous matches the sequences that need no token.
	Anonymous []string
	Audit     *slog.Logger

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
	gate      *gate
	public    *grpc.Server
	forwarded *grpc.Server
	local     *localConn
	// drain makes streams end after their next reply.
	drain context.CancelFunc
	// connected ends, by cutOff, with every client's connection.
	connected context.Context
	cutOff    context.CancelFunc
}

// NewServer returns a Server that does not listen yet.
func NewServer(cfg Config) *Server {
	draining, drain := context.WithCancel(context.Background())
	s := &Server{node: cfg.Node, gate: &gate{node: cfg.Node, anonymous: cfg.Anonymous}, drain: drain}
	s.connected, s.cutOff = context.WithCancel(context.Background())
	if cfg.AdminToken != "" {
		s.gate.adminHash = auth.Hash(cfg.AdminToken)
	}
	register := func(to grpc.ServiceRegistrar, forwarder *forwarder, edge grpc.UnaryServerInterceptor) {
		r := &router{node: cfg.Node, allocator: cfg.Allocator, forwarder: forwarder}
		idraftv1.RegisterIDServiceServer(to, &idService{router: r, gate: s.gate, edge: edge, draining: draining})
		idraftv1.RegisterAdminServiceServer(to, &adminService{router: r, now: cfg.Now})
	}
	serve := func(forwarder *forwarder, edge grpc.UnaryServerInterceptor, options ...grpc.ServerOption) *grpc.Server {
		server := grpc.NewServer(append(options,
			grpc.UnaryInterceptor(edge),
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
		register(server, forwarder, edge)
		return server
	}

	edge := &edge{log: cfg.Logger, gate: s.gate, audit: newAuditor(cfg.Audit), metrics: newMetrics(cfg.Metrics)}
	security := insecure.NewCredentials()
	if cfg.TLS != nil {
		security = credentials.NewTLS(cfg.TLS)
	}
	toLeader := &forwarder{node: cfg.Node}
	s.local = &localConn{edge: edge.unary, methods: make(map[string]localMethod)}
	register(s.local, toLeader, edge.unary)
	s.public = serve(toLeader, edge.unary, grpc.StreamInterceptor(edge.stream), grpc.Creds(security))
	s.forwarded = serve(nil, forwardedEdge(cfg.Logger)) // a request is forwarded once at most
	registerHealth(draining, s.public, cfg.Node)
	reflection.Register(s.public)
	return s
}

// Local returns a connection for the other fronts of this node.
func (s *Server) Local() grpc.ClientConnInterface { return s.local }

// Identify returns the rights of a token, which may be empty.
func (s *Server) Identify(ctx context.Context, token string) (auth.Rights, error) {
	return s.gate.identify(ctx, token)
}

// Serve answers clients on listener until the Server is stopped.
func (s *Server) Serve(listener net.Listener) error {
	go func() { _ = s.forwarded.Serve(s.node.Forwarded()) }() // ends with the node
	if err := s.public.Serve(cutOffListener{listener, s.connected}); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Stop lets the calls in progress finish until ctx ends, and then cuts them off.
func (s *Server) Stop(ctx context.Context) {
	s.drain()
	defer context.AfterFunc(ctx, func() {
		s.cutOff()
		s.public.Stop()
	})()
	s.public.GracefulStop()
	s.forwarded.Stop()
}

// cutOffListener closes its connections when ctx ends. Even grpc's Stop waits for
// a client that has connected and says nothing.
type cutOffListener struct {
	net.Listener
	ctx context.Context
}

func (l cutOffListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return cutOffConn{Conn: conn, forget: context.AfterFunc(l.ctx, func() { _ = conn.Close() })}, nil
}

type cutOffConn struct {
	net.Conn
	forget func() bool
}

func (c cutOffConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// watchInterval is how soon a watcher hears of a change.
const watchInterval = 250 * time.Millisecond

// healthService reports SERVING while the node is ready.
type healthService struct {
	*health.Server
	node *cluster.Node
}

func registerHealth(ctx context.Context, server *grpc.Server, node *cluster.Node) {
	h := healthService{Server: health.NewServer(), node: node}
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
	if h.node.Ready() != nil {
		state = healthpb.HealthCheckResponse_NOT_SERVING
	}
	for _, service := range []string{"", idraftv1.IDService_ServiceDesc.ServiceName, idraftv1.AdminService_ServiceDesc.ServiceName} {
		h.SetServingStatus(service, state)
	}
}
