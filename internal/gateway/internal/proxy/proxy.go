// Package relay answers an agent's calls: from its buffering client where a
// sequence's promise allows, and otherwise from the cluster.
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

// answer fills in reply if the agent can do so by itself.
func (r *Relay) answer(ctx context.Context, token string, req, reply any) (answered bool, err error) {
	switch req := req.(type) {
	case *idraftv1.IdentifyRequest:
		known, err := r.callers.rights(ctx, token)
		if err == nil {
			proto.Merge(reply.(*idraftv1.IdentifyResponse), known)
		}
		return true, err
	case *idraftv1.DescribeRequest:
		def, held, err := r.held(ctx, token, req.GetSequence())
		if held {
			reply.(*idraftv1.DescribeResponse).Definition = idraftv1.NewDefinition(def)
		}
		return held, err
	case *idraftv1.NextRequest:
		return r.next(ctx, token, req, reply.(*idraftv1.NextResponse))
	case *idraftv1.BatchRequest:
		return true, r.batch(ctx, token, req, reply.(*idraftv1.BatchResponse))
	}
	return false, nil
}

// held reports whether the agent holds IDs of a sequence, which it does for those
// that promise no order, once it has checked that the caller may take them.
func (r *Relay) held(ctx context.Context, token, name string) (def ids.Definition, held bool, err error) {
	if err := r.mayAllocate(ctx, token, name); err != nil {
		return def, false, err
	}
	if token != "" {
		// The runway is filled with the agent's token, which may have been revoked since.
		err = r.mayAllocate(ctx, "", name)
	}
	if err == nil {
		def, err = r.own.Sequence(name).Definition(ctx)
	}
	if errors.Is(err, ids.ErrDenied) || errors.Is(err, ids.ErrUnauthenticated) {
		return def, false, nil // the caller's token may go where the agent's may not
	}
	return def, err == nil && def.Mode == ids.Unique, err
}

func (r *Relay) mayAllocate(ctx context.Context, token, name string) error {
	known, err := r.callers.rights(ctx, token)
	if err != nil {
		return err
	}
	return asRights(known).MayAllocate(name)
}

func (r *Relay) next(ctx context.Context, token string, req *idraftv1.NextRequest, reply *idraftv1.NextResponse) (bool, error) {
	count := int64(1)
	if req.Count != nil {
		count = req.GetCount()
	}
	def, held, err := r.held(ctx, token, req.GetSequence())
	if !held || req.GetKey() != "" || count > ids.MaxListed || def.CheckCount(count) != nil {
		return false, err // the cluster answers, or says what is wrong
	}
	if err := r.spend(ctx, token, count); err != nil {
		return true, err
	}
	if def.Kind == ids.UUID {
		reply.Texts, err = r.own.Sequence(def.Name).NextTextN(ctx, int(count))
		return true, err
	}
	if reply.Ids, err = r.own.Sequence(def.Name).NextN(ctx, int(count)); err == nil && def.HasText() {
		for _, id := range reply.GetIds() {
			reply.Texts = append(reply.Texts, def.Format(id))
		}
	}
	return true, err
}

// batch serves what it can from the runways, and asks the cluster for the rest.
func (r *Relay) batch(ctx context.Context, token string, req *idraftv1.BatchRequest, reply *idraftv1.BatchResponse) error {
	reply.Results = make([]*idraftv1.RangeResult, len(req.GetRequests()))
	rest := new(idraftv1.BatchRequest)
	var places []int
	for i, one := range req.GetRequests() {
		switch run, err := r.run(ctx, token, one); {
		case err != nil:
			reply.Results[i] = &idraftv1.RangeResult{Error: idraftv1.NewError(err)}
		case run != nil:
			reply.Results[i] = &idraftv1.RangeResult{Range: run}
		default:
			rest.Requests, places = append(rest.Requests, one), append(places, i)
		}
	}
	if places == nil {
		return nil
	}
	answer, err := idraftv1.NewIDServiceClient(r.conn(token)).Batch(ctx, rest)
	if err == nil && len(answer.GetResults()) != len(places) {
		err = errors.New("bad reply from the cluster: a batch came back with another length")
	}
	if err != nil && len(places) == len(reply.GetResults()) {
		return err // as a node says it, so that the front can find the request at fault
	}
	for n, i := range places {
		if err != nil {
			reply.Results[i] = &idraftv1.RangeResult{Error: idraftv1.NewError(err)}
		} else {
			reply.Results[i] = answer.GetResults()[n]
		}
	}
	return nil
}

// run returns a range from a counter's runway, or nil if the cluster must answer.
func (r *Relay) run(ctx context.Context, token string, req *idraftv1.RangeRequest) (*idraftv1.Range, error) {
	def, held, err := r.held(ctx, token, req.GetSequence())
	count := req.GetCount()
	if !held || def.Kind != ids.Counter || req.GetKey() != "" || count > backend.MaxHeldRange || def.CheckCount(count) != nil {
		return nil, err
	}
	if err := r.spend(ctx, token, count); err != nil {
		return nil, err
	}
	// IDs that straddle two refills are no range, and are given up.
	for range 2 {
		taken, err := r.own.Sequence(def.Name).NextN(ctx, int(count))
		if err != nil {
			return nil, err
		}
		if run := (ids.Range{First: taken[0], Count: count, Increment: def.Increment}); run.Last() == taken[count-1] {
			return idraftv1.NewRange(run), nil
		}
	}
	return nil, nil
}

// spend holds a caller's own token to its rate. The cluster does so for the agent's.
func (r *Relay) spend(ctx context.Context, token string, count int64) error {
	if token == "" {
		return nil
	}
	known, err := r.callers.rights(ctx, token)
	if err != nil {
		return err
	}
	return r.limiter.Spend(asRights(known), count)
}
