// Package node wires one running idraft node together.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/internal/release"
	"github.com/idraft/idraft/rpc"
)

const (
	handoverTimeout = 3 * time.Second
	// drainTimeout is how long calls may take to finish when the node stops. An
	// idle stream never does, so this much is often spent.
	drainTimeout = 500 * time.Millisecond
)

// Node is a running node.
type Node struct {
	cfg     Config
	cluster *cluster.Node
	rpc     *rpc.Server
	http    *http.Server
	// failed receives the error of a listener that has stopped by itself.
	failed chan error
}

// listeners are a node's ports; http may be nil.
type listeners struct{ client, peer, http net.Listener }

// Start opens the node's ports and data directory and begins to serve. The
// caller must then call Run.
func Start(cfg Config) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	certificates, err := cfg.secure()
	if err != nil {
		return nil, err
	}
	dir, err := cluster.Lock(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	ports, err := listenAll(cfg)
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}

	metrics := prometheus.NewRegistry()
	allocator := alloc.New(cfg.Logger, metrics)
	peerAddress := advertised(cfg.AdvertisePeer, cfg.PeerListen, ports.peer, "")
	peerHost, _, _ := net.SplitHostPort(peerAddress)
	n := &Node{cfg: cfg, failed: make(chan error, 2)}
	member := cluster.Config{
		Name:            cfg.Name,
		Dir:             dir,
		Endpoint:        advertised(cfg.Advertise, cfg.Listen, ports.client, peerHost),
		PeerAddress:     peerAddress,
		Listener:        ports.peer,
		ElectionTimeout: cfg.ElectionTimeout,
		SnapshotEvery:   cfg.SnapshotEvery,
		Now:             cfg.Now,
		Logger:          cfg.Logger,
		Metrics:         metrics,
		Lead:            allocator.Lead,
		Peers:           cfg.Peers,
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
		Node: n.cluster, Allocator: allocator, Now: cfg.Now, Logger: cfg.Logger, Metrics: metrics,
	})
	go func() { n.failed <- n.rpc.Serve(bound(ports.client, cfg.MaxConnections)) }()
	n.http = n.newHTTPServer(metrics)
	if ports.http != nil {
		listener := bound(ports.http, cfg.MaxConnections)
		if config := cfg.frontTLS(certificates, frontHTTP, "http/1.1"); config != nil {
			listener = tls.NewListener(listener, config)
		}
		go func() { n.failed <- n.http.Serve(listener) }()
	}
	cfg.Logger.Info("started", "name", cfg.Name, "endpoint", n.Endpoint(), "peer", peerAddress, "release", release.Version())
	return n, nil
}

func listenAll(cfg Config) (ports listeners, err error) {
	ports.client, err = listen("--listen", cfg.Listen)
	if err == nil {
		ports.peer, err = listen("--peer-listen", cfg.PeerListen)
	}
	if err == nil && cfg.HTTPListen != "" {
		ports.http, err = listen("--http-listen", cfg.HTTPListen)
	}
	if err != nil {
		ports.close()
	}
	return ports, err
}

func (l listeners) close() {
	for _, listener := range []net.Listener{l.client, l.peer, l.http} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

// Endpoint returns where clients reach the node.
func (n *Node) Endpoint() string { return n.cluster.Self().Endpoint }

// Run waits until ctx ends, hands over the lead and stops the node. If the node
// fails first, Run stops it and returns the cause and the cure.
func (n *Node) Run(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		handover, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTimeout)
		n.cluster.Leave(handover)
		cancel()
	case <-n.cluster.Done():
	case err = <-n.failed:
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	n.rpc.Stop(drain)
	if n.http.Shutdown(drain) != nil {
		_ = n.http.Close()
	}
	closeErr := n.cluster.Close()
	if err = errors.Join(err, n.cluster.Err(), closeErr); err == nil {
		n.cfg.Logger.Info("stopped")
	}
	return err
}
