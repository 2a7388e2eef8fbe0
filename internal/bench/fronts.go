package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/redisclient"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// sequenceCall is a [Call] on one of a target's sequences, given by its index.
type sequenceCall func(ctx context.Context, sequence int) (ids.Range, error)

// front is one of the APIs through which a cluster issues IDs. Each caller gets its
// own call from open, and close ends the connections of them all.
type front struct {
	open  func() sequenceCall
	close func()
}

func openFront(ctx context.Context, c *client.Client, o Options, names []string) (front, error) {
	switch o.Front {
	case "grpc":
		return grpcFront(ctx, c, o, names)
	case "http":
		return httpFront(o, names), nil
	case "redis":
		return redisFront(o, names), nil
	default:
		return clientFront(ctx, c, o, names)
	}
}

func single(id int64) ids.Range { return ids.Range{First: id, Count: 1, Increment: 1} }

// requestKeys returns one caller's source of request keys. Only gapless sequences need
// keys, so for other modes they are empty.
func requestKeys(mode ids.Mode) func() string {
	if mode != ids.Gapless {
		return func() string { return "" }
	}
	prefix, n := rand.Text()[:16], int64(0)
	return func() string {
		n++
		return prefix + strconv.FormatInt(n, 36)
	}
}

func clientFront(ctx context.Context, c *client.Client, o Options, names []string) (front, error) {
	// A handle fetches its definition on first use. Do that here, so that it is not measured.
	handles := make([]*client.Sequence, len(names))
	group, fetching := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i, name := range names {
		handles[i] = c.Sequence(name)
		group.Go(func() error {
			_, err := handles[i].Definition(fetching)
			return err
		})
	}
	call := func(ctx context.Context, sequence int) (ids.Range, error) {
		if o.Count > 0 {
			return handles[sequence].Range(ctx, o.Count)
		}
		id, err := handles[sequence].Next(ctx)
		return single(id), err
	}
	return front{open: func() sequenceCall { return call }, close: func() {}}, group.Wait()
}

// probeTimeout is how long a node has to show that it can be reached.
const probeTimeout = 3 * time.Second

// grpcFront calls as a generated stub with default settings does: one connection, no batching, no retry.
func grpcFront(ctx context.Context, c *client.Client, o Options, names []string) (front, error) {
	conn, err := dialLeader(ctx, c, o)
	if err != nil {
		return front{}, err
	}
	stub := idraftv1.NewIDServiceClient(conn)
	open := func() sequenceCall {
		key := requestKeys(o.Mode)
		return func(ctx context.Context, sequence int) (ids.Range, error) {
			if o.Count > 0 {
				reply, err := stub.Range(ctx, &idraftv1.RangeRequest{Sequence: names[sequence], Count: &o.Count, Key: key()})
				r := reply.GetRange()
				return ids.Range{First: r.GetFirst(), Count: r.GetCount(), Increment: r.GetIncrement()}, err
			}
			reply, err := stub.Next(ctx, &idraftv1.NextRequest{Sequence: names[sequence], Key: key()})
			if err != nil {
				return ids.Range{}, err
			}
			if len(reply.GetIds()) != 1 {
				return ids.Range{}, fmt.Errorf("got %d IDs for one", len(reply.GetIds()))
			}
			return single(reply.GetIds()[0]), nil
		}
	}
	return front{open: open, close: func() { conn.Close() }}, nil
}

// dialLeader connects to the endpoint that the leader advertises or, if that cannot be
// reached, to one of the client's endpoints. FrontAddress overrides both.
func dialLeader(ctx context.Context, c *client.Client, o Options) (*grpc.ClientConn, error) {
	status, err := idraftv1.NewAdminServiceClient(c.Conn()).Status(ctx, &idraftv1.StatusRequest{})
	if err != nil {
		return nil, err
	}
	endpoints := o.Client.Endpoints
	for _, m := range status.GetMembers() {
		if m.GetRole() == idraftv1.MemberRole_MEMBER_ROLE_LEADER && !o.Client.PinEndpoints {
			endpoints = append([]string{m.GetMember().GetEndpoint()}, endpoints...)
		}
	}
	if o.FrontAddress != "" {
		endpoints = []string{o.FrontAddress}
	}
	for _, endpoint := range endpoints {
		var conn *grpc.ClientConn
		if conn, err = dial(ctx, o.Client, endpoint, status.GetCluster()); err == nil {
			return conn, nil
		}
		err = fmt.Errorf("%s: %w", endpoint, err)
	}
	return nil, err
}

// dial connects to an endpoint and checks that its node belongs to the given cluster.
func dial(ctx context.Context, config client.Config, endpoint, cluster string) (*grpc.ClientConn, error) {
	transport := insecure.NewCredentials()
	if config.TLS != nil {
		transport = credentials.NewTLS(config.TLS)
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport), grpc.WithNoProxy(), grpc.WithDisableServiceConfig()}
	if config.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + config.Token}))
	}
	conn, err := grpc.NewClient(endpoint, options...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	status, err := idraftv1.NewAdminServiceClient(conn).Status(ctx, &idraftv1.StatusRequest{SelfOnly: true})
	if err == nil && status.GetCluster() != cluster {
		err = ids.ErrConflict.Errorf("it belongs to another cluster")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// bearer is the metadata that carries a token.
type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

// maxReplyBytes is far above any reply that holds one ID or one range.
const maxReplyBytes = 64 << 10

func httpFront(o Options, names []string) front {
	// The default of two idle connections would have most calls open a new one.
	transport := &http.Transport{TLSClientConfig: o.Client.TLS, MaxIdleConnsPerHost: math.MaxInt32, DisableCompression: true}
	base, route := "http://", "/next"
	if o.Client.TLS != nil {
		base = "https://"
	}
	base += o.FrontAddress + "/v1/sequences/"
	if o.Count > 0 {
		route = "/range?count=" + strconv.FormatInt(o.Count, 10)
	}
	open := func() sequenceCall {
		key := requestKeys(o.Mode)
		var body bytes.Buffer
		return func(ctx context.Context, sequence int) (ids.Range, error) {
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+names[sequence]+route, nil)
			if err != nil {
				return ids.Range{}, err
			}
			if o.Client.Token != "" {
				request.Header.Set("Authorization", "Bearer "+o.Client.Token)
			}
			if key := key(); key != "" {
				request.Header.Set("Idempotency-Key", key)
			}
			response, err := transport.RoundTrip(request)
			if err != nil {
				return ids.Range{}, err
			}
			defer response.Body.Close()
			body.Reset()
			if _, err := body.ReadFrom(io.LimitReader(response.Body, maxReplyBytes)); err != nil {
				return ids.Range{}, err
			}
			if response.StatusCode != http.StatusOK {
				return ids.Range{}, fmt.Errorf("%s: %.200s", response.Status, bytes.TrimSpace(body.Bytes()))
			}
			return parseReply(body.Bytes())
		}
	}
	return front{open: open, close: transport.CloseIdleConnections}
}

// parseReply reads the JSON reply of the route /next or /range.
func parseReply(body []byte) (ids.Range, error) {
	var reply struct {
		IDs              []string
		First            string
		Count, Increment int64
	}
	err := json.Unmarshal(body, &reply)
	if err != nil {
		return ids.Range{}, err
	}
	if len(reply.IDs) == 1 {
		reply.First, reply.Count, reply.Increment = reply.IDs[0], 1, 1
	}
	first, err := strconv.ParseInt(reply.First, 10, 64)
	return ids.Range{First: first, Count: reply.Count, Increment: reply.Increment}, err
}

func redisFront(o Options, names []string) front {
	commands := make([][]byte, len(names))
	for i, name := range names {
		if o.Count > 0 {
			commands[i] = redisclient.Command("INCRBY", name, strconv.FormatInt(o.Count, 10))
		} else {
			commands[i] = redisclient.Command("INCR", name)
		}
	}
	count := max(o.Count, 1)
	var conns []*redisclient.Client
	return front{
		open: func() sequenceCall {
			c := &redisclient.Client{Address: o.FrontAddress, Token: o.Client.Token, TLS: o.Client.TLS, SharedContext: true}
			conns = append(conns, c)
			return func(ctx context.Context, sequence int) (ids.Range, error) {
				last, err := c.Do(ctx, commands[sequence])
				return ids.Range{First: last - count + 1, Count: count, Increment: 1}, err
			}
		},
		close: func() {
			for _, c := range conns {
				c.Close()
			}
		},
	}
}
