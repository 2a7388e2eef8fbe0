package rpc

import (
	"context"
	"crypto/subtle"
	"math"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The beginnings of the full names of methods.
const (
	idMethods    = "/idraft.v1.IDService/"
	adminMethods = "/idraft.v1.AdminService/"
)

// maxInProgress bounds the calls and stream messages that a node works on at once.
const maxInProgress = 20_000

var (
	errBusy         = ids.ErrLimit.Errorf("the node has its limit of %d calls in progress: try again later", maxInProgress)
	errNoToken      = ids.ErrUnauthenticated.Errorf("a token is needed: pass one as \"authorization: Bearer TOKEN\", or by --token-file, Config.Token in Go or AUTH in Redis")
	errUnknownToken = ids.ErrUnauthenticated.Errorf("the token is unknown, or has been revoked")
)

// gate decides on each call at the node that a client asks. That node forwards
// only what it has admitted, so forwarding cannot widen anyone's rights.
type gate struct {
	node *cluster.Node
	// adminHash is that of the token from the node's file. Without one, all is open.
	adminHash string
	anonymous []string

	limiter    auth.Limiter
	inProgress atomic.Int64
}

// enter takes a place among the calls in progress, which leave gives back.
func (g *gate) enter() error {
	if g.inProgress.Add(1) > maxInProgress {
		g.leave()
		return errBusy
	}
	return nil
}

func (g *gate) leave() { g.inProgress.Add(-1) }

// admit returns the caller's rights, and why they do not cover the call. The
// request is nil when a stream opens. A method takes an admin unless it is
// listed here, so that a new one is never open by oversight.
func (g *gate) admit(ctx context.Context, method string, req any) (auth.Rights, error) {
	if strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return auth.Rights{}, nil
	}
	var token string
	if g.adminHash != "" {
		token = tokenOf(ctx)
	}
	rights, err := g.identify(ctx, token)
	switch {
	case err != nil:
	case strings.HasPrefix(method, "/grpc.reflection.") && !rights.Anonymous:
	case strings.HasPrefix(method, idMethods):
		err = g.admitAllocation(rights, req)
	default:
		err = rights.MayAdminister()
	}
	return rights, err
}

func tokenOf(ctx context.Context) string {
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		return auth.Bearer(values[0])
	}
	return ""
}

// identify accepts a stored token only from a state that is current, which
// bounds how long a revoked one works on a node that is cut off.
func (g *gate) identify(ctx context.Context, token string) (auth.Rights, error) {
	switch {
	case g.adminHash == "":
		return auth.Rights{Name: "(anyone)", Admin: true}, nil
	case token == "" && len(g.anonymous) == 0:
		return auth.Rights{}, errNoToken
	case token == "":
		return auth.Rights{Name: "(anonymous)", Patterns: g.anonymous, Anonymous: true}, nil
	}
	hash := auth.Hash(token)
	if subtle.ConstantTimeCompare([]byte(hash), []byte(g.adminHash)) == 1 {
		return auth.Rights{Name: "(admin token file)", Admin: true}, nil
	}
	stored, found := g.node.State().Token(hash)
	if (!found || !g.node.Current()) && g.node.ClusterID() != "" {
		ctx, cancel := context.WithTimeout(ctx, patience(ctx))
		defer cancel()
		if err := g.node.Sync(ctx); err != nil {
			return auth.Rights{}, ids.ErrUnavailable.Errorf("%v; meanwhile only the token of --admin-token-file can be checked", err)
		}
		stored, found = g.node.State().Token(hash)
	}
	if !found {
		return auth.Rights{}, errUnknownToken
	}
	return auth.Rights{Name: stored.Name, Admin: stored.Admin, Patterns: stored.Patterns, Rate: stored.Rate}, nil
}

func (g *gate) admitAllocation(rights auth.Rights, req any) error {
	switch req := req.(type) {
	case nil:
		return nil // each message is admitted as it comes
	case *idraftv1.IdentifyRequest:
		return nil
	case *idraftv1.BatchRequest:
		return g.admitRanges(rights, req.GetRequests()...)
	case *idraftv1.RangeRequest:
		return g.admitRanges(rights, req)
	case *idraftv1.NextRequest:
		return g.admitRanges(rights, &idraftv1.RangeRequest{Sequence: req.GetSequence(), Key: req.GetKey(), Count: new(max(1, req.GetCount()))})
	case interface{ GetSequence() string }:
		return rights.MayAllocate(req.GetSequence())
	}
	return rights.MayAdminister()
}

// admitRanges charges IDs before they are taken, so that calls made at once
// cannot overdraw a rate. It shortens refills to what is available.
func (g *gate) admitRanges(rights auth.Rights, requests ...*idraftv1.RangeRequest) error {
	if len(requests) > ids.MaxBatch {
		return ids.ErrInvalid.Errorf("the batch has %d requests; the limit is %d", len(requests), ids.MaxBatch)
	}
	for _, req := range requests {
		if err := rights.MayAllocate(req.GetSequence()); err != nil {
			return err
		}
	}
	if rights.Rate == 0 {
		return nil
	}
	available, total := g.limiter.Available(rights), int64(0)
	for _, req := range requests {
		if req.GetKey() != "" {
			if _, err := g.node.State().Lookup(req.GetSequence(), req.GetKey()); err == nil {
				continue // a replay takes nothing
			}
		}
		count := max(0, req.GetCount())
		if req.Count == nil {
			count = ids.DefineCounter("").RangeSize
			if s, err := g.node.State().Sequence(req.GetSequence()); err == nil {
				count = s.RangeSize
			}
		}
		if req.GetRefill() && count > 0 {
			count = max(1, min(count, (available-total)/2))
			req.Count = &count
		}
		total += min(count, math.MaxInt64-total)
	}
	return g.limiter.Spend(rights, total)
}
