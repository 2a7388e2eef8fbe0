// Package node assembles one running idraft node: its listeners, its member of the
// cluster, the allocator, the gRPC server, and the HTTP and Redis fronts. [Start] opens
// them, and [Node.Run] waits and then stops them in order.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/internal/listen"
	"github.com/idraft/idraft/internal/release"
	"github.com/idraft/idraft/rpc"
	"github.com/idraft/idraft/rpc/auth"
)

const (
	// handoverTimeout is how long a stopping leader may take to transfer the leadership.
	handoverTimeout = 3 * time.Second
	// drainTimeout is how long calls in progress may take to finish when the node stops.
	// An idle stream never finishes, so stopping often takes this long.
	drainTimeout = 500 * time.Millisecond
)

// Node is a running node.
type Node struct {
	cfg     Config
	cluster *cluster.Node
	rpc     *rpc.Server
	fronts  *gateway.Gateway
	// failed receives the error of the gRPC listener if it has stopped by itself.
	failed chan error
}

// listeners are a node's ports; http and redis may be nil.
type listeners struct{ client, peer, http, redis net.Listener }

// Start opens the node's ports and data directory and begins to serve. The
// caller must then call Run.
func Start(cfg Config) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	certificates, err := cfg.loadSecurity()
	if err != nil {
		return nil, err
	}
	dir, err := cluster.Lock(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	metrics := prometheus.NewRegistry()
	callers := budget.New(budget.Config{
		Bytes: cfg.MemoryBudget, Connections: cfg.MaxConnections, TokenNeeded: cfg.AdminToken != "" && len(cfg.Anonymous) == 0,
		Logger: cfg.Logger, Metrics: metrics,
	})
	ports, err := listenAll(cfg, certificates, callers)
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}

	allocator := alloc.New(metrics)
	peerAddress := advertised(cfg.AdvertisePeer, cfg.PeerListen, ports.peer, "")
	peerHost, _, _ := net.SplitHostPort(peerAddress)
	n := &Node{cfg: cfg, failed: make(chan error, 1)}
	member := cluster.Config{
		Name:            cfg.Name,
		Dir:             dir,
		Endpoint:        advertised(cfg.Advertise, cfg.Listen, ports.client, peerHost),
		PeerAddress:     peerAddress,
		Listener:        ports.peer,
		Dial:            cfg.Network.Dial,
		OpenStore:       cfg.OpenStore,
		Device:          cfg.Device,
		ElectionTimeout: cfg.ElectionTimeout,
		SnapshotEvery:   cfg.SnapshotEvery,
		Now:             cfg.Now,
		UptimeClock:     cfg.UptimeClock,
		Logger:          cfg.Logger,
		Metrics:         metrics,
		Lead:            allocator.Lead,
		Peers:           cfg.Peers,
		RequiresTokens:  cfg.AdminToken != "",
	}
	if certificates != nil {
		member.Credentials = certificates
		metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "idraft_certificate_expiry_timestamp_seconds", Help: "When the node's certificate expires.",
		}, func() float64 { return float64(certificates.Expiry().Unix()) }))
	}
	if n.cluster, err = cluster.Open(member); err != nil {
		ports.close()
		return nil, err
	}
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	audit := cfg.Logger
	if cfg.Audit != nil {
		audit = slog.New(slog.NewJSONHandler(cfg.Audit, nil))
	}
	n.rpc = rpc.NewServer(rpc.Config{
		TLS: cfg.frontTLS(certificates, frontGRPC, "h2"), AdminToken: cfg.AdminToken, Anonymous: cfg.Anonymous, Audit: audit,
		Node: n.cluster, Allocator: allocator, Budget: callers, Now: cfg.Now, Logger: cfg.Logger, Metrics: metrics,
	})
	go func() { n.failed <- n.rpc.Serve(ports.client) }()
	n.fronts = gateway.Start(gateway.Config{
		Conn: n.rpc.Local(), HTTP: ports.http, Redis: ports.redis, Routes: n.routes(metrics),
		RedisCreate: cfg.RedisCreate, RedisRecheck: 20 * time.Millisecond, LeafSnowflake: cfg.LeafSnowflake, Logger: cfg.Logger,
	})
	cfg.Logger.Info("started", "name", cfg.Name, "endpoint", n.Endpoint(), "peer", peerAddress, "release", release.Version())
	return n, nil
}

// listenAll opens all of the node's ports. If one fails, it closes the others.
func listenAll(cfg Config, certificates *auth.Certificates, callers *budget.Budget) (ports listeners, err error) {
	open := func(flag, address string, protocol budget.Front, security *tls.Config) (listener net.Listener) {
		if err == nil {
			listener, err = listen.Front{Flag: flag, Address: address, Budget: callers, Protocol: protocol, TLS: security, Listen: cfg.Network.Listen}.Open()
		}
		return listener
	}
	grpc := budget.GRPC
	if cfg.frontTLS(certificates, frontGRPC) != nil {
		grpc = grpc.WithTLS()
	}
	ports.client = open("--listen", cfg.Listen, grpc, nil) // gRPC does its own TLS
	if err == nil {
		ports.peer, err = listen.On(cfg.Network.Listen, "--peer-listen", cfg.PeerListen)
	}
	ports.http = open("--http-listen", cfg.HTTPListen, budget.HTTP, cfg.frontTLS(certificates, frontHTTP, "http/1.1"))
	ports.redis = open("--redis-listen", cfg.RedisListen, budget.Redis, cfg.frontTLS(certificates, frontRedis))
	if err != nil {
		ports.close()
	}
	return ports, err
}

func (l listeners) close() { listen.Close(l.client, l.peer, l.http, l.redis) }

// HTTPAddress returns where the HTTP front listens, or "".
func (n *Node) HTTPAddress() string { return n.fronts.HTTPAddress() }

// RedisAddress returns where the Redis front listens, or "".
func (n *Node) RedisAddress() string { return n.fronts.RedisAddress() }

// Endpoint returns where clients reach the node.
func (n *Node) Endpoint() string { return n.cluster.Self().Endpoint }

// Run waits until ctx ends, transfers the leadership if the node has it, and stops the
// node. If the node fails first, Run stops it and returns an error that says what went
// wrong and how to repair it.
func (n *Node) Run(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		handover, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTimeout)
		n.cluster.Leave(handover)
		cancel()
	case <-n.cluster.Done():
	case err = <-n.failed:
	case err = <-n.fronts.Failed():
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	var stopping sync.WaitGroup
	stopping.Go(func() { n.fronts.Stop(drain) })
	n.rpc.Stop(drain)
	stopping.Wait()
	closeErr := n.cluster.Close()
	if err = errors.Join(err, n.cluster.Err(), closeErr); err == nil {
		n.cfg.Logger.Info("stopped")
	}
	return err
}
