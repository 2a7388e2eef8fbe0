// Package relay answers an agent's calls: from its buffering client where a
// sequence's promise allows, and otherwise from the cluster.
package relay

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Relay is a [grpc.ClientConnInterface] for unary calls.
type Relay struct {
	// own has the agent's token, and holds the runways and leases.
	own *client.Client
	// bare has no token, so a caller who brings one never borrows the agent's rights.
	bare *client.Client

	callers callers
	limiter auth.Limiter
}

// New returns a Relay without waiting for the cluster.
func New(cfg client.Config) (*Relay, error) {
	cfg.Unbuffered = false
	own, err := client.New(cfg)
	if err != nil {
		return nil, err
	}
	cfg.Token = ""
	bare, err := client.New(cfg)
	if err != nil {
		return nil, errors.Join(err, own.Close())
	}
	r := &Relay{own: own, bare: bare}
	r.callers.ask = r.identify
	return r, nil
}

// Close gives up the runways and releases the leases.
func (r *Relay) Close() error { return errors.Join(r.own.Close(), r.bare.Close()) }

// Ready returns why the cluster has not accepted the agent, or nil. It stays nil
// through an outage, which the runways are there to ride out.
func (r *Relay) Ready() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, err := r.callers.rights(ctx, "")
	return err
}

// Invoke answers one call.
func (r *Relay) Invoke(ctx context.Context, method string, req, reply any, _ ...grpc.CallOption) error {
	token := tokenOf(ctx)
	if answered, err := r.answer(ctx, token, req, reply); answered || err != nil {
		return err
	}
	err := r.conn(token).Invoke(ctx, method, req, reply)
	if raise, ok := req.(*idraftv1.AdvanceSequenceRequest); ok && err == nil {
		// Whoever sets a counter here expects the next ID here to be above it.
		r.own.Sequence(raise.GetName()).DiscardBelow(raise.GetTo())
	}
	return err
}

// NewStream opens a stream to the cluster.
func (r *Relay) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return r.conn(tokenOf(ctx)).NewStream(ctx, desc, method)
}

func (r *Relay) conn(token string) grpc.ClientConnInterface {
	if token == "" {
		return r.own.Conn()
	}
	return r.bare.Conn()
}

func tokenOf(ctx context.Context) string {
	sent, _ := metadata.FromOutgoingContext(ctx)
	if values := sent.Get("authorization"); len(values) > 0 {
		return auth.Bearer(values[0])
	}
	return ""
}

func (r *Relay) identify(ctx context.Context, token string) (*idraftv1.IdentifyResponse, error) {
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	return idraftv1.NewIDServiceClient(r.conn(token)).Identify(ctx, new(idraftv1.IdentifyRequest))
}
