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
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// runwayRangeDivisor limits a range from a runway to this share of its sequence. The runway
// of a small sequence comes in short pieces, and IDs that span two of them are discarded.
const runwayRangeDivisor = 1024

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
	seen    seenTable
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
		// A caller that raises a counter through this agent expects the agent's next ID to
		// respect that, so the lower IDs in the runway must go.
		p.agent.Sequence(raise.GetName()).DiscardBelow(raise.GetTo())
	}
	return err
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
		def, buffered, err := p.isBuffered(ctx, token, req.GetSequence())
		if buffered {
			reply.(*idraftv1.DescribeResponse).Definition = idraftv1.NewDefinition(def)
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

// next serves a Next from a runway or a lease, or for a counter from a range that it asks
// the cluster for. Its results are those of serve.
func (p *Proxy) next(ctx context.Context, token string, req *idraftv1.NextRequest, reply *idraftv1.NextResponse) (bool, error) {
	count := int64(1)
	if req.Count != nil {
		count = req.GetCount()
	}
	def, buffered, err := p.isBuffered(ctx, token, req.GetSequence())
	if err == nil && def.Name == "" {
		def, err = p.describeFor(ctx, token, req.GetSequence())
	}
	switch {
	case err != nil || count > ids.MaxListed:
		return false, err
	case buffered && req.GetKey() == "" && def.CheckCount(count) == nil:
		if err := p.spend(ctx, token, count); err != nil {
			return true, err
		}
		if def.Kind == ids.UUID {
			reply.Texts, err = p.agent.Sequence(def.Name).NextTextN(ctx, int(count))
			return true, err
		}
		reply.Ids, err = p.agent.Sequence(def.Name).NextN(ctx, int(count))
	case def.Kind == ids.Counter:
		reply.Ids, err = p.passNext(ctx, token, def, count, req.GetKey())
	default:
		return false, nil // the cluster will answer, or say what is wrong
	}
	if def.HasText() {
		for _, id := range reply.GetIds() {
			reply.Texts = append(reply.Texts, def.Format(id))
		}
	}
	return true, err
}

// batch serves what it can from the runways, and sends the rest to the cluster as one
// batch. The results keep the order of the requests, and each is refused individually.
func (p *Proxy) batch(ctx context.Context, token string, req *idraftv1.BatchRequest, reply *idraftv1.BatchResponse) error {
	// A token that is refused is not cached, so each request would ask about it again.
	if _, err := p.tokens.identify(ctx, token); err != nil {
		return err
	}
	reply.Results = make([]*idraftv1.RangeResult, len(req.GetRequests()))
	var rest []*idraftv1.RangeRequest
	var indexes []int
	// A refusal may have come from the cluster. It stands for the later requests on that
	// sequence that ask for as much, so that they do not each call an overloaded node.
	refused := make(map[string]int)
	for i, one := range req.GetRequests() {
		if j, ok := refused[one.GetSequence()]; ok && one.GetCount() >= req.GetRequests()[j].GetCount() {
			reply.Results[i] = reply.GetResults()[j]
			continue
		}
		switch granted, err := p.rangeFromRunway(ctx, token, one); {
		case err != nil:
			reply.Results[i], refused[one.GetSequence()] = &idraftv1.RangeResult{Error: idraftv1.NewError(err)}, i
		case granted != nil:
			reply.Results[i] = &idraftv1.RangeResult{Range: granted}
		default:
			rest, indexes = append(rest, one), append(indexes, i)
		}
	}
	if indexes == nil {
		return nil
	}
	fromCluster, err := p.passBatch(ctx, token, rest)
	if err != nil && len(indexes) == len(reply.GetResults()) {
		// No runway has served a request, so the call can fail as a whole, as on a node. The
		// Redis front may then try again for the connections that have time left.
		return err
	}
	for n, i := range indexes {
		if err != nil {
			reply.Results[i] = &idraftv1.RangeResult{Error: idraftv1.NewError(err)}
		} else {
			reply.Results[i] = fromCluster[n]
		}
	}
	return nil
}

// rangeFromRunway returns a range from a counter's runway, or nil if the cluster must
// answer.
func (p *Proxy) rangeFromRunway(ctx context.Context, token string, req *idraftv1.RangeRequest) (*idraftv1.Range, error) {
	def, buffered, err := p.isBuffered(ctx, token, req.GetSequence())
	count := req.GetCount()
	if !buffered || def.Kind != ids.Counter || req.GetKey() != "" || count > backend.MaxRunwayRange || def.CheckCount(count) != nil {
		return nil, err
	}
	if count > 1 && ids.Position(count) > def.Capacity()/runwayRangeDivisor {
		return nil, nil
	}
	if err := p.spend(ctx, token, count); err != nil {
		return nil, err
	}
	// IDs that come from two refills may have a gap between them, and then do not form a
	// range. Discard them and try once more, before leaving the request to the cluster.
	for range 2 {
		taken, err := p.agent.Sequence(def.Name).NextN(ctx, int(count))
		if err != nil {
			return nil, err
		}
		if granted := (ids.Range{First: taken[0], Count: count, Increment: def.Increment}); granted.Last() == taken[count-1] {
			return idraftv1.NewRange(granted), nil
		}
	}
	return nil, nil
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
