package bench

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// probeTimeout is how long a node has to show that it can be reached.
const probeTimeout = 3 * time.Second

// grpcFront calls as a generated stub with default settings does: one connection, no batching, no retry.
func grpcFront(ctx context.Context, c *client.Client, o Options, names []string) (front, error) {
	conn, err := dialLeader(ctx, c, o)
	if err != nil {
		return front{}, err
	}
	stub := idraftv1.NewIDServiceClient(conn)
	open := func() draw {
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

// dialLeader settles for a listed endpoint if the one that the leader advertises is out of reach.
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
