package rpc

import (
	"context"
	"errors"
	"fmt"
	"math"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// authorizeRequest checks the caller's rights to the sequences that req names, as who demands them.
func (a *authorizer) authorizeRequest(rights auth.Rights, who access, req any) error {
	switch who {
	case sequenceUsers:
		return a.authorizeSequences(rights, req)
	case sequenceViewers:
		return authorizeNamed(rights, auth.Rights.MayLookUp, req)
	case readers:
		return authorizeNamed(rights, auth.Rights.MayRead, req)
	case managers:
		return authorizeNamed(rights, auth.Rights.MayManage, req)
	default:
		return nil
	}
}

// authorizeNamed applies may to each sequence that req names. A request of a type that is not
// listed here needs an admin.
func authorizeNamed(rights auth.Rights, may func(auth.Rights, string) error, req any) error {
	switch req := req.(type) {
	case *idraftv1.ListSequencesRequest, *idraftv1.StatusRequest:
		return nil // their handlers ask limitsOf
	case *idraftv1.ImportRequest:
		for _, counter := range req.GetCounters() {
			if err := authorizeNamed(rights, may, counter); err != nil {
				return err
			}
		}
		return nil
	case interface{ GetDefinition() *idraftv1.Definition }:
		return may(rights, req.GetDefinition().GetName())
	case interface{ GetName() string }:
		return may(rights, req.GetName())
	case interface{ GetSequence() string }:
		return may(rights, req.GetSequence())
	}
	return rights.MayAdminister()
}

// authorizeSequences checks that the caller may allocate from each sequence that req
// names. A request of a type that names none needs an admin. The error may be
// [refusals], which does not end the call.
func (a *authorizer) authorizeSequences(rights auth.Rights, req any) error {
	switch req := req.(type) {
	case *idraftv1.BatchRequest:
		switch requests := req.GetRequests(); {
		case len(requests) > ids.MaxBatch:
			return errBatchSize(len(requests))
		case req.GetRefuseIndividually():
			return a.authorizeEach(rights, requests)
		default:
			return a.authorizeRanges(rights, requests...)
		}
	case *idraftv1.RangeRequest:
		return a.authorizeRanges(rights, req)
	case *idraftv1.NextRequest:
		return a.authorizeRanges(rights, &idraftv1.RangeRequest{Sequence: req.GetSequence(), Key: req.GetKey(), Series: req.GetSeries(), Count: new(max(1, req.GetCount()))})
	case *idraftv1.DrawRequest:
		return a.authorizeDraw(rights, req)
	case interface{ GetSequence() string }:
		return rights.MayAllocate(req.GetSequence())
	}
	return rights.MayAdminister()
}

func errBatchSize(count int) error {
	return ids.ErrInvalid.Errorf("the batch has %d requests; the limit is %d", count, ids.MaxBatch)
}

// authorizeRanges checks the caller's right to each sequence, and charges all the IDs to
// its rate or refuses them all. It charges before the IDs are granted, so that
// concurrent calls cannot exceed the rate together.
func (a *authorizer) authorizeRanges(rights auth.Rights, requests ...*idraftv1.RangeRequest) error {
	for _, req := range requests {
		if err := rights.MayAllocate(req.GetSequence()); err != nil {
			return err
		}
	}
	if rights.Rate == 0 {
		return nil
	}
	available, total := a.limiter.Available(rights), int64(0)
	for _, req := range requests {
		total += min(a.cost(req, available-total), math.MaxInt64-total)
	}
	return a.limiter.Spend(rights, total)
}

// authorizeDraw charges the IDs that the caller needs, and as many of those that it would like
// ahead as cost allows a refill. It writes that number into the request.
func (a *authorizer) authorizeDraw(rights auth.Rights, req *idraftv1.DrawRequest) error {
	if err := rights.MayAllocate(req.GetSequence()); err != nil || rights.Rate == 0 {
		return err
	}
	if err := checkDraw(req); err != nil {
		return err
	}
	if req.GetRefill() {
		// The reply will have no IDs. In case this node's state is out of date, it asks for only one.
		if s, err := a.node.State().Sequence(req.GetSequence()); err == nil && s.Mode != ids.Unique {
			req.Count, req.Ahead = 0, 1
			return nil
		}
	}
	charged := &idraftv1.RangeRequest{Sequence: req.GetSequence(), Key: req.GetKey(), Series: req.GetSeries(), Count: new(req.GetCount())}
	if req.GetRefill() && req.GetCount() <= 1 {
		charged.Refill, charged.Count = true, new(max(1, req.GetCount()+req.GetAhead()))
	}
	err := a.authorizeRanges(rights, charged)
	if charged.GetRefill() {
		// With none ahead the leader would choose how many, and nobody would be charged for them.
		req.Count, req.Ahead = 0, charged.GetCount()
	}
	return err
}

// authorizeEach treats the requests as if they had come one after another, so a refused
// one costs nothing and a smaller one after it may still fit the rate. It returns nil or
// [refusals].
func (a *authorizer) authorizeEach(rights auth.Rights, requests []*idraftv1.RangeRequest) error {
	var refused refusals
	for i, req := range requests {
		err := rights.MayAllocate(req.GetSequence())
		if err == nil && rights.Rate != 0 {
			err = a.limiter.Spend(rights, a.cost(req, a.limiter.Available(rights)))
		}
		if err == nil {
			continue
		}
		if refused == nil {
			refused = make(refusals, len(requests))
		}
		refused[i] = &idraftv1.RangeResult{Error: idraftv1.NewError(err)}
	}
	if refused == nil {
		return nil
	}
	return refused
}

// cost returns how many IDs to charge for req, when the rate still allows available.
//
// A refill may be answered with fewer IDs than it asks for. So cost lowers its count, in
// the request itself, to at most half of available.
func (a *authorizer) cost(req *idraftv1.RangeRequest, available int64) int64 {
	if req.GetKey() != "" {
		if _, _, err := a.node.State().Lookup(req.GetSequence(), req.GetSeries().GetScope(), req.GetKey()); err == nil {
			return 0 // a repeated key gets its earlier range again, and takes no new IDs
		}
	}
	count := max(0, req.GetCount())
	if req.Count == nil {
		count = ids.DefineCounter("").RangeSize
		if s, err := a.node.State().Sequence(req.GetSequence()); err == nil {
			count = s.RangeSize
		}
	}
	if req.GetRefill() && count > 0 {
		count = max(1, min(count, available/2))
		req.Count = new(count)
	}
	return count
}

// refusals holds the results of a batch's refused requests, and nil in the place of each
// that is allowed. It is an error so that a caller which does not pass it to
// [answerRefused] refuses the whole call, and lets nothing through.
type refusals []*idraftv1.RangeResult

func (refusals) Error() string { return "some requests of the batch are refused" }

// answerRefused takes a call's handler and the error of its authorisation. If the error is
// [refusals], it returns a handler that gives only the allowed requests to the original one,
// and no error. Otherwise it returns both as they are.
//
// The leader thus never sees a refused request, and need not know of refuse_individually.
func answerRefused(handler grpc.UnaryHandler, err error) (grpc.UnaryHandler, error) {
	refused, some := errors.AsType[refusals](err)
	if !some {
		return handler, err
	}
	return func(ctx context.Context, req any) (any, error) {
		return refused.complete(ctx, req.(*idraftv1.BatchRequest), handler)
	}, nil
}

// complete has handler answer the allowed requests of batch, and returns the results of all.
func (r refusals) complete(ctx context.Context, batch *idraftv1.BatchRequest, handler grpc.UnaryHandler) (*idraftv1.BatchResponse, error) {
	all := batch.GetRequests()
	var allowed []*idraftv1.RangeRequest
	for i, req := range all {
		if r[i] == nil {
			allowed = append(allowed, req)
		}
	}
	if allowed == nil {
		return &idraftv1.BatchResponse{Results: r}, nil
	}
	// The batch is changed in place, since the handler of a stream's message holds it already.
	batch.Requests = allowed
	resp, err := handler(ctx, batch)
	batch.Requests = all
	if err != nil {
		return nil, err
	}
	reply := resp.(*idraftv1.BatchResponse)
	answers := reply.GetResults()
	if len(answers) != len(allowed) {
		return nil, fmt.Errorf("the leader sent %d results for %d requests", len(answers), len(allowed))
	}
	for i := range r {
		if r[i] == nil {
			r[i], answers = answers[0], answers[1:]
		}
	}
	reply.Results = r
	return reply, nil
}
