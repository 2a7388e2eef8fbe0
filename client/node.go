package client

import (
	"context"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/idraft/idraft/ids"
)

// flowWindow is static, which spares the pings that size a dynamic one.
const flowWindow = 4 << 20

// node is the connection to one endpoint.
type node struct {
	endpoint string
	conn     *grpc.ClientConn
	tls      bool
	// cluster is the identity that an unlisted node proved. It is empty for a
	// listed one, whose cluster may change by a restore.
	cluster string
}

// dial prepares a connection, which opens on first use.
func (r *router) dial(endpoint string) (*node, error) {
	network, address, err := parseEndpoint(endpoint)
	if err != nil {
		return nil, err
	}
	authority := address
	if network == "unix" {
		authority = "localhost"
	}
	// Passthrough leaves names to the dialer, which resolves them afresh for
	// each connection and looks up no service config.
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(authority), append([]grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return r.connect(ctx, network, address)
		}),
		grpc.WithNoProxy(),
		// Behind a load balancer, only a new connection gets away from a frozen node.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithStaticStreamWindowSize(flowWindow),
		grpc.WithStaticConnWindowSize(flowWindow),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	}, r.security.options...)...)
	if err != nil {
		return nil, ids.ErrInvalid.Errorf("endpoint %q: %w", endpoint, err)
	}
	return &node{endpoint: endpoint, conn: conn, tls: r.security.tls}, nil
}

func parseEndpoint(endpoint string) (network, address string, err error) {
	if path, isUnix := strings.CutPrefix(endpoint, "unix:"); isUnix && path != "" {
		return "unix", path, nil
	}
	_, port, err := net.SplitHostPort(endpoint)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", "", ids.ErrInvalid.Errorf("endpoint %q is neither HOST:PORT nor unix:PATH", endpoint)
	}
	return "tcp", endpoint, nil
}
