// Package proxy stands between an agent's fronts and the cluster. It answers a call from
// the agent's runways and leases if the sequence promises no order, and otherwise passes
// the call on.
//
// Runways are filled with the agent's token, so the cluster never sees the callers that
// take from them. The proxy therefore checks their rights and rates itself, with a cache
// of what the cluster says about each token.
//
// With each request for a counter that it passes on, the proxy says how far it has seen
// that counter get, so that a cluster that has gone backwards refuses the request.
//
// The proxy knows series, formats and shards, but its caller may not. It never adds a choice of
// series to a request, and gives a range that needs finishing only to a caller that will finish it.
package proxy

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Proxy is a [grpc.ClientConnInterface]. Each call is made for the token in its outgoing
// metadata. Throughout this package, an empty token stands for a caller that gave none,
// and that has the rights of the agent's token.
type Proxy struct {
	// agent is the client with the agent's token. It holds the runways and leases.
	agent *client.Client
	// tokenless passes on the calls that bring their own token. It has none itself, so
	// those callers never get the agent's rights.
	tokenless *client.Client

	tokens  tokenCache
	limiter auth.Limiter
	// Series have a table of their own, so that many scopes do not crowd out the other sequences.
	seen, seenSeries seenTable
}

// New returns a Proxy without waiting for the cluster.
func New(cfg client.Config) (*Proxy, error) {
	cfg.Unbuffered = false
	agent, err := client.New(cfg)
	if err != nil {
		return nil, err
	}
	cfg.Token = ""
	tokenless, err := client.New(cfg)
	if err != nil {
		return nil, errors.Join(err, agent.Close())
	}
	p := &Proxy{agent: agent, tokenless: tokenless}
	p.tokens.ask = p.askCluster
	return p, nil
}

// Close gives up the runways and releases the leases.
func (p *Proxy) Close() error { return errors.Join(p.agent.Close(), p.tokenless.Close()) }

// Ready returns nil if the cluster has accepted the agent's token, and otherwise the
// reason. It stays nil during an outage, since the runways go on serving.
func (p *Proxy) Ready() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, err := p.tokens.identify(ctx, "")
	return err
}

// Invoke answers a unary call, locally if it can and otherwise from the cluster.
func (p *Proxy) Invoke(ctx context.Context, method string, req, reply any, _ ...grpc.CallOption) error {
	token := tokenOf(ctx)
	if served, err := p.serve(ctx, token, req, reply); served || err != nil {
		return err
	}
	err := p.conn(token).Invoke(ctx, method, req, reply)
	if raise, ok := req.(*idraftv1.AdvanceSequenceRequest); ok && err == nil {
		p.discardBelow(raise, reply.(*idraftv1.AdvanceSequenceResponse).GetSeries())
	}
	return err
}

// discardBelow drops the buffered IDs that an advance has passed. A caller that raises a counter
// through this agent expects the agent's next ID to respect that.
//
// A series may have two runways: one for its date, and one for the current period. If the latter
// holds another period, it loses some numbers in vain.
func (p *Proxy) discardBelow(raise *idraftv1.AdvanceSequenceRequest, raised *idraftv1.Series) {
	current := p.agent.Sequence(raise.GetName()).Scope(raised.GetScope())
	current.DiscardBelow(raise.GetTo())
	if period, err := ids.ParseDate(raised.GetPeriod()); err == nil && period != 0 {
		current.On(period).DiscardBelow(raise.GetTo())
	}
}

// NewStream opens a stream to the cluster.
func (p *Proxy) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return p.conn(tokenOf(ctx)).NewStream(ctx, desc, method)
}

// conn returns the connection on which to pass on a call with this token.
func (p *Proxy) conn(token string) grpc.ClientConnInterface {
	if token == "" {
		return p.agent.Conn()
	}
	return p.tokenless.Conn()
}

func tokenOf(ctx context.Context) string {
	sent, _ := metadata.FromOutgoingContext(ctx)
	if values := sent.Get("authorization"); len(values) > 0 {
		return auth.Bearer(values[0])
	}
	return ""
}

// askCluster asks the cluster for the rights of a token.
func (p *Proxy) askCluster(ctx context.Context, token string) (*idraftv1.IdentifyResponse, error) {
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	return idraftv1.NewIDServiceClient(p.conn(token)).Identify(ctx, new(idraftv1.IdentifyRequest))
}

// serve fills in reply if the agent can answer the call, or has to add to it.
// If served is false and there is no error, the call goes to the cluster as it is.
func (p *Proxy) serve(ctx context.Context, token string, req, reply any) (served bool, err error) {
	switch req := req.(type) {
	case *idraftv1.IdentifyRequest:
		identity, err := p.tokens.identify(ctx, token)
		if err == nil {
			proto.Merge(reply.(*idraftv1.IdentifyResponse), identity)
		}
		return true, err
	case *idraftv1.DescribeRequest:
		// The definition is final only if the agent had served an ID before it was read.
		final := p.hasServed(req.GetSequence())
		def, buffered, err := p.isBuffered(ctx, token, req.GetSequence())
		if buffered {
			described := reply.(*idraftv1.DescribeResponse)
			described.Definition, described.Provisional = idraftv1.NewDefinition(def), !final
		}
		return buffered, err
	case *idraftv1.NextRequest:
		return p.next(ctx, token, req, reply.(*idraftv1.NextResponse))
	case *idraftv1.RangeRequest:
		return true, p.passRange(ctx, token, req, reply.(*idraftv1.RangeResponse))
	case *idraftv1.BatchRequest:
		return true, p.batch(ctx, token, req, reply.(*idraftv1.BatchResponse))
	}
	return false, nil
}

// isBuffered checks that the caller may allocate from a sequence, and reports whether
// the agent serves that sequence by itself. It does if the mode is unique, which
// promises no order, and if the agent's own token may allocate from it too. If
// that token may not, def is zero.
func (p *Proxy) isBuffered(ctx context.Context, token, name string) (def ids.Definition, buffered bool, err error) {
	if err := p.mayAllocate(ctx, token, name); err != nil {
		return def, false, err
	}
	if token != "" {
		// The runway is filled with the agent's token, which may have been revoked since.
		err = p.mayAllocate(ctx, "", name)
	}
	if err == nil {
		def, err = p.agent.Sequence(name).Definition(ctx)
	}
	if errors.Is(err, ids.ErrDenied) || errors.Is(err, ids.ErrUnauthenticated) {
		return def, false, nil // the cluster may still accept the caller's token
	}
	return def, err == nil && def.Mode == ids.Unique, err
}

func (p *Proxy) mayAllocate(ctx context.Context, token, name string) error {
	identity, err := p.tokens.identify(ctx, token)
	if err != nil {
		return err
	}
	return asRights(identity).MayAllocate(name)
}

// spend charges IDs that the agent serves to the rate of the caller's token. A caller
// without a token is not charged, since the cluster charges refills to the agent's.
func (p *Proxy) spend(ctx context.Context, token string, count int64) error {
	if token == "" {
		return nil
	}
	identity, err := p.tokens.identify(ctx, token)
	if err != nil {
		return err
	}
	return p.limiter.Spend(asRights(identity), count)
}
