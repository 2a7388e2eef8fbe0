package client

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// flowWindow is the HTTP/2 flow-control window. A static one avoids the pings with
// which gRPC sizes a dynamic one.
const flowWindow = 4 << 20

// node is the connection to one endpoint.
type node struct {
	endpoint string
	conn     *grpc.ClientConn
	tls      bool
	// cluster is set for a node that was discovered through a leader hint: it is
	// the identity of the cluster that the node's replies must carry. It is empty
	// for a listed node, which is trusted even if a restore gives its cluster a new
	// identity.
	cluster string

	// checking is the lock of the attempt whose turn it is to check the node. It guards
	// foundSilent, which is when a check last found the node silent.
	checking    chan struct{}
	foundSilent time.Time
}

// dial returns a node for endpoint without any I/O. Its connection opens on first
// use.
func (r *router) dial(endpoint string) (*node, error) {
	network, address, err := parseEndpoint(endpoint)
	if err != nil {
		return nil, err
	}
	authority := address
	if network == "unix" {
		authority = "localhost"
	}
	dialer := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return r.config.Dial(ctx, network, address)
	})
	// The passthrough scheme bypasses gRPC's resolver. The dialer then resolves the
	// host name afresh for each connection, and no service config is looked up.
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(authority), append([]grpc.DialOption{dialer}, r.options...)...)
	if err != nil {
		return nil, ids.ErrInvalid.Errorf("endpoint %q: %w", endpoint, err)
	}
	return &node{endpoint: endpoint, conn: conn, tls: r.config.TLS != nil, checking: make(chan struct{}, 1)}, nil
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

// dialOptions returns the options that the connections to all nodes share.
func dialOptions(config Config) []grpc.DialOption {
	transport := insecure.NewCredentials()
	if config.TLS != nil {
		transport = credentials.NewTLS(config.TLS)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(),
		// If the endpoint is a load balancer, only a new connection can get away
		// from a frozen node behind it. Keepalive pings close the silent
		// connection.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithStaticStreamWindowSize(flowWindow),
		grpc.WithStaticConnWindowSize(flowWindow),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	}
	if config.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + config.Token}))
	}
	return options
}

// bearer is the gRPC metadata that carries the token with every call.
type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

// RequireTransportSecurity returns false so that a token can be used without TLS,
// as on loopback and on Unix sockets.
func (bearer) RequireTransportSecurity() bool { return false }

// stream is the batcher's gRPC stream to one node, with one message in flight at a
// time. Replies are matched to messages by their order alone. So a stream is never
// used again after an error or a timeout: a late reply would be taken for the
// answer to the next message.
type stream struct {
	node     *node
	detector *detector
	ctx      context.Context
	cancel   context.CancelFunc
	wire     grpc.BidiStreamingClient[idraftv1.StreamRequest, idraftv1.StreamResponse]
	request  idraftv1.StreamRequest

	// watchdog runs watch when a reply is late. watch reads the fields that describe the
	// exchange, and sends the function that stops it to stopWatch.
	watchdog  *time.Timer
	stopWatch chan func()
	sequence  string
	began     time.Time
	timeout   time.Duration
}

func newStream(ctx context.Context, n *node, d *detector) *stream {
	s := &stream{node: n, detector: d, stopWatch: make(chan func(), 1)}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.watchdog = time.AfterFunc(time.Hour, s.watch)
	s.watchdog.Stop()
	s.request.Batch = &idraftv1.BatchRequest{RefuseIndividually: true}
	s.request.Timeout = &durationpb.Duration{}
	return s
}

// usableFor reports whether the stream leads to n and is still open.
func (s *stream) usableFor(n *node) bool { return s.node == n && s.ctx.Err() == nil }

func (s *stream) close() { s.cancel() }

// exchange sends one batch and waits up to timeout for its reply. The message tells
// the node the timeout, so that a node which finds no leader can say so in time.
func (s *stream) exchange(requests []*idraftv1.RangeRequest, timeout time.Duration) (*idraftv1.BatchResponse, error) {
	s.request.Batch.Requests = requests
	s.request.Timeout.Seconds = int64(timeout / time.Second)
	s.request.Timeout.Nanos = int32(timeout % time.Second)

	s.sequence, s.began, s.timeout = requests[0].GetSequence(), time.Now(), timeout
	s.watchdog.Reset(min(s.detector.patience(), timeout))
	reply, err := s.roundTrip()
	if late := !s.watchdog.Stop(); late {
		stop := <-s.stopWatch
		stop()
	}
	if err != nil {
		s.cancel()
	}
	// gRPC reports some stream resets as Internal. Their outcome is unknown, so
	// they become Unavailable and are retried. An internal error that the server
	// itself reports has status details, and stays final.
	if st := status.Convert(err); st.Code() == codes.Internal && len(st.Details()) == 0 {
		err = status.Error(codes.Unavailable, st.Message())
	}
	return reply.GetBatch(), err
}

// watch cancels the stream if the exchange times out or the node is found silent.
// Cancelling is the only way to interrupt a receive.
func (s *stream) watch() {
	ctx, cancel := context.WithDeadline(s.ctx, s.began.Add(s.timeout))
	ended := make(chan struct{})
	defer close(ended)
	s.stopWatch <- func() {
		cancel()
		<-ended
	}
	if s.detector.watch(ctx, s.node, s.sequence, s.began) || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		s.cancel()
	}
}

// roundTrip opens the gRPC stream on first use, sends s.request and receives the
// reply.
func (s *stream) roundTrip() (_ *idraftv1.StreamResponse, err error) {
	if s.wire == nil {
		if s.wire, err = idraftv1.NewIDServiceClient(s.node.conn).Stream(s.ctx); err != nil {
			return nil, err
		}
	}
	// Send returns io.EOF if the stream has ended. Only Recv tells why.
	if err := s.wire.Send(&s.request); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return s.wire.Recv()
}
