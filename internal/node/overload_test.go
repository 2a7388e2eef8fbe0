package node_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/redisclient"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	overloadAdmin = "the-admin-token-of-this-test"
	usedBytes     = "idraft_memory_budget_used_bytes"
)

var largestList = &idraftv1.NextRequest{Sequence: "bulk", Count: new(int64(ids.MaxListed))}

// target is a node with the smallest budget, the sequence "bulk" and the token "app".
type target struct {
	testcluster.Node
	t    *testing.T
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

func startTarget(t *testing.T, start func(testing.TB, int, node.Config, ...ids.Definition) testcluster.Cluster, cfg node.Config) target {
	bulk := ids.DefineCounter("bulk")
	bulk.Prefix = "order_"
	cfg.AdminToken, cfg.MemoryBudget = overloadAdmin, budget.MinBytes
	c := start(t, 1, cfg, bulk)
	c.CreateToken(t, "app", 0, "*")
	must.Succeed(t, c.Client.Close())
	n := target{c.Nodes[0], t, new(net.Dialer).DialContext}
	if c.Network != nil {
		n.dial = c.Network.Start("caller").Dial
	}
	return n
}

func (n target) as(token string) context.Context {
	return metadata.AppendToOutgoingContext(n.t.Context(), "authorization", "Bearer "+token)
}

// connect returns a gRPC connection that takes in little that its calls do not read.
func (n target) connect() *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+n.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return n.dial(ctx, "tcp", address) }),
		grpc.WithStaticStreamWindowSize(1<<16))
	must.Succeed(n.t, err)
	n.t.Cleanup(func() { conn.Close() })
	return conn
}

func (n target) socket(address string) net.Conn {
	conn, err := n.dial(n.t.Context(), "tcp", address)
	must.Succeed(n.t, err)
	n.t.Cleanup(func() { conn.Close() })
	return conn
}

func (n target) request(method, path, token string) (status int, body string) {
	n.t.Helper()
	req, err := http.NewRequestWithContext(n.t.Context(), method, "http://"+n.HTTPAddress()+path, nil)
	must.Succeed(n.t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := (&http.Transport{DialContext: n.dial, DisableKeepAlives: true}).RoundTrip(req)
	must.Succeed(n.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must.Succeed(n.t, err)
	return reply.StatusCode, string(text)
}

// metric returns 0 for a series that does not exist.
func (n target) metric(series string) float64 {
	n.t.Helper()
	_, body := n.request(http.MethodGet, "/metrics", "")
	_, rest, _ := strings.Cut(body, "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

func (n target) await(series string, holds func(float64) bool) {
	n.t.Helper()
	must.Eventually(n.t, series, func() error {
		if value := n.metric(series); !holds(value) {
			return fmt.Errorf("it is %v", value)
		}
		return nil
	})
}

func isZero(value float64) bool     { return value == 0 }
func isPositive(value float64) bool { return value > 0 }

func evicted(front, reason string) string {
	return fmt.Sprintf("idraft_connections_evicted_total{front=%q,reason=%q}", front, reason)
}

// askAndNeverRead returns once the reply has begun, or the call has failed.
func askAndNeverRead(ctx context.Context, conn *grpc.ClientConn) {
	if stream, err := conn.NewStream(ctx, new(grpc.StreamDesc), idraftv1.IDService_Next_FullMethodName); err == nil {
		_ = stream.SendMsg(largestList)
		_, _ = stream.Header()
	}
}

func wantCode(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func TestUnreadRepliesMakeWayAndCostNoFurtherID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTarget(t, testcluster.Simulate, node.Config{})
		idle, stub := n.connect(), idraftv1.NewIDServiceClient(n.connect())
		askAndNeverRead(n.as("app"), idle)
		askAndNeverRead(n.as("app"), idle)

		hurried, cancel := context.WithTimeout(n.as("app"), 500*time.Millisecond)
		defer cancel()
		_, err := stub.Next(hurried, largestList)
		wantCode(t, err, codes.ResourceExhausted, "memory budget")
		small, err := stub.Next(n.as("app"), &idraftv1.NextRequest{Sequence: "bulk"})
		must.Succeed(t, err)
		if id := small.GetIds()[0]; id != 2*ids.MaxListed+1 {
			t.Errorf("the ID after the refusal is %d", id)
		}

		_, err = stub.Next(n.as("app"), largestList)
		must.Succeed(t, err)
		if refused, closed := n.metric(`idraft_overload_refusals_total{reason="memory"}`), n.metric(evicted("grpc", "memory")); refused != 1 || closed != 1 {
			t.Errorf("%v calls were refused, and %v connections closed", refused, closed)
		}
	})
}

// Whatever way a call ends, it leaves nothing behind on a connection that stays open.
func TestTheBudgetIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTarget(t, testcluster.Simulate, node.Config{})
		conn := n.connect()
		stub := idraftv1.NewIDServiceClient(conn)
		batch := func(count int) *idraftv1.BatchRequest {
			req := new(idraftv1.BatchRequest)
			for range count {
				req.Requests = append(req.Requests, &idraftv1.RangeRequest{Sequence: "bulk", Count: new(int64(1))})
			}
			return req
		}
		_, err := stub.Next(n.as("app"), largestList)
		must.Succeed(t, err)
		_, err = stub.Batch(n.as("wrong"), batch(1000))
		wantCode(t, err, codes.Unauthenticated, "unknown")
		_, err = stub.Batch(n.as("app"), batch(2000))
		wantCode(t, err, codes.InvalidArgument, "2000 requests")
		_, err = stub.Batch(n.as("app"), batch(150_000))
		wantCode(t, err, codes.InvalidArgument, "too large")
		_, err = healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: strings.Repeat("x", 100_000)})
		wantCode(t, err, codes.InvalidArgument, "too large")
		wantCode(t, conn.Invoke(t.Context(), "/no.Such/Method", batch(1000), batch(0)), codes.Unimplemented, "")

		ctx, cancel := context.WithCancel(n.as("app"))
		askAndNeverRead(ctx, conn)
		stream, err := stub.Stream(ctx)
		must.Succeed(t, err)
		for range 20 {
			must.Succeed(t, stream.Send(&idraftv1.StreamRequest{Batch: batch(1000)}))
			_, err := stream.Recv()
			must.Succeed(t, err)
		}
		// The unread reply has 100,000 numbers of 3 bytes and texts of 14.
		n.await(usedBytes, func(used float64) bool { return 1_700_000 < used && used < 1_705_000 })
		cancel()

		if code, _ := n.request(http.MethodPost, "/v1/sequences/bulk/next?count=100000", "app"); code != http.StatusOK {
			t.Errorf("HTTP: %d", code)
		}
		redis := n.socket(n.RedisAddress())
		_, err = io.WriteString(redis, "AUTH app\r\n"+strings.Repeat("INCR bulk\r\n", 5000))
		must.Succeed(t, err)
		for lines, i := bufio.NewScanner(redis), 0; i <= 5000; i++ {
			if !lines.Scan() || strings.HasPrefix(lines.Text(), "-") {
				t.Fatalf("Redis: %q, %v", lines.Text(), lines.Err())
			}
		}
		n.await(usedBytes, isZero)
	})
}

// flood writes data over and over, and never reads.
func (n target) flood(address, data string) {
	conn := n.socket(address)
	must.Succeed(n.t, conn.(*net.TCPConn).SetReadBuffer(4096))
	go func() {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(conn, data)
		}
	}()
}

// This needs real sockets, whose buffers fill.
func TestClientsThatNeverReadAreClosed(t *testing.T) {
	for front, flood := range map[string]func(target){
		"redis": func(n target) {
			n.flood(n.RedisAddress(), "AUTH app\r\n"+string(redisclient.Command("ECHO", strings.Repeat("x", 60_000))))
		},
		"http": func(n target) {
			n.flood(n.HTTPAddress(), "POST /v1/sequences/bulk/next?count=100000 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer app\r\n\r\n")
		},
		"grpc": func(n target) {
			stream, err := idraftv1.NewIDServiceClient(n.connect()).Stream(n.as("app"))
			must.Succeed(n.t, err)
			missing := &idraftv1.RangeRequest{Sequence: strings.Repeat("x", ids.MaxNameBytes)}
			go func() {
				for err == nil {
					err = stream.Send(&idraftv1.StreamRequest{Batch: &idraftv1.BatchRequest{Requests: slices.Repeat([]*idraftv1.RangeRequest{missing}, 100)}})
				}
			}()
		},
	} {
		t.Run(front, func(t *testing.T) {
			t.Parallel()
			n := startTarget(t, testcluster.Start, node.Config{})
			for range 5 {
				flood(n)
			}
			small, large := idraftv1.NewIDServiceClient(n.connect()), idraftv1.NewIDServiceClient(n.connect())
			n.await(evicted(front, "memory"), func(closed float64) bool {
				_, err := small.Next(n.as("app"), &idraftv1.NextRequest{Sequence: "bulk"})
				must.Succeed(t, err)
				// Nobody is closed until a call lacks room. An earlier large reply would itself be
				// held, and could stop the floods while they hold too little to be in the way.
				if n.metric(usedBytes) > budget.MinBytes*15/32 {
					_, _ = large.Next(n.as("app"), largestList)
				}
				return closed > 0
			})
		})
	}
}

// Calls that wait for a leader are not the fault of their client.
func TestCallsThatPileUpKeepTheirConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Simulate(t, 3, node.Config{MemoryBudget: budget.MinBytes}, ids.DefineCounter("bulk"))
		c.Nodes[0].Stop()
		c.Nodes[1].Stop()
		n := target{c.Nodes[2], t, c.Network.Start("caller").Dial}
		time.Sleep(5 * time.Second)
		stub := idraftv1.NewIDServiceClient(n.connect())
		var callers sync.WaitGroup
		for i := range 1000 {
			callers.Go(func() {
				time.Sleep(time.Duration(i) * 3 * time.Millisecond)
				_, err := stub.Next(t.Context(), &idraftv1.NextRequest{Sequence: "bulk"})
				wantCode(t, err, codes.Unavailable, "")
			})
		}
		callers.Wait()
		if refused, closed := n.metric(`idraft_overload_refusals_total{reason="memory"}`), n.metric(evicted("grpc", "memory")); refused == 0 || closed > 0 {
			t.Errorf("%v calls were refused, and %v connections closed", refused, closed)
		}
		n.await(usedBytes, isZero)
	})
}

func TestStrangersLockOutNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTarget(t, testcluster.Simulate, node.Config{MaxConnections: 2})
		app := n.socket(n.RedisAddress())
		_, err := io.WriteString(app, "AUTH app\r\n")
		must.Succeed(t, err)
		for range 150 {
			n.socket(n.Endpoint())
			n.socket(n.HTTPAddress())
			n.socket(n.RedisAddress())
		}
		if code, body := n.request(http.MethodPost, "/v1/sequences/bulk/next", "app"); code != http.StatusOK {
			t.Errorf("a token's holder: %d %s", code, body)
		}
		_, err = idraftv1.NewAdminServiceClient(n.connect()).Status(n.as(overloadAdmin), new(idraftv1.StatusRequest))
		must.Succeed(t, err)
		n.await(evicted("redis", "replaced"), isPositive)

		last := n.socket(n.RedisAddress())
		began := time.Now()
		if _, err := io.ReadAll(last); err != nil || time.Since(began) > 11*time.Second {
			t.Errorf("a stranger was closed after %v: %v", time.Since(began), err)
		}
		if known := n.metric(`idraft_connections{caller="token",front="redis"}`); known != 1 || n.metric(evicted("redis", "timeout")) == 0 {
			t.Errorf("%v connections with a token are left", known)
		}
	})
}

func TestAFullFrontServesProbesAndAdmins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTarget(t, testcluster.Simulate, node.Config{MaxConnections: 1, Anonymous: []string{"bulk"}})
		next := func(ctx context.Context) error {
			_, err := idraftv1.NewIDServiceClient(n.connect()).Next(ctx, &idraftv1.NextRequest{Sequence: "bulk"})
			return err
		}
		must.Succeed(t, next(t.Context()))
		must.Succeed(t, next(n.as("app")))
		wantCode(t, next(n.as("app")), codes.Unavailable, "--max-connections")
		_, err := healthpb.NewHealthClient(n.connect()).Check(t.Context(), new(healthpb.HealthCheckRequest))
		must.Succeed(t, err)
		_, err = idraftv1.NewAdminServiceClient(n.connect()).Status(n.as(overloadAdmin), new(idraftv1.StatusRequest))
		must.Succeed(t, err)

		firstLine := func(address, data string) string {
			conn := n.socket(address)
			_, err := io.WriteString(conn, data)
			must.Succeed(t, err)
			line, _ := bufio.NewReader(conn).ReadString('\n')
			return line
		}
		const post, livez = "POST /v1/sequences/bulk/next HTTP/1.1\r\nHost: n1\r\n\r\n", "GET /livez HTTP/1.1\r\nHost: n1\r\n\r\n"
		for _, c := range []struct{ address, send, want string }{
			{n.HTTPAddress(), post, "HTTP/1.1 200"},
			{n.HTTPAddress(), post, "HTTP/1.1 503"},
			{n.HTTPAddress(), livez, "HTTP/1.1 200"},
			{n.RedisAddress(), "INCR bulk\r\n", ":4"},
			{n.RedisAddress(), "INCR bulk\r\n", "-TRYAGAIN"},
			{n.RedisAddress(), "PING\r\n", "+PONG"},
		} {
			if got := firstLine(c.address, c.send); !strings.HasPrefix(got, c.want) {
				t.Errorf("%q got %q, want %q", c.send, got, c.want)
			}
		}
	})
}
