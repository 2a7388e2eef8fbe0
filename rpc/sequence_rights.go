package rpc

import (
	"math"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// authorizeSequences checks that the caller may allocate from each sequence that req
// names. A request of a type that names none needs an admin.
func (a *authorizer) authorizeSequences(rights auth.Rights, req any) error {
	switch req := req.(type) {
	case nil:
		return nil // a stream is opening, and each of its messages will be authorised
	case *idraftv1.BatchRequest:
		return a.authorizeRanges(rights, req.GetRequests()...)
	case *idraftv1.RangeRequest:
		return a.authorizeRanges(rights, req)
	case *idraftv1.NextRequest:
		return a.authorizeRanges(rights, &idraftv1.RangeRequest{Sequence: req.GetSequence(), Key: req.GetKey(), Count: new(max(1, req.GetCount()))})
	case interface{ GetSequence() string }:
		return rights.MayAllocate(req.GetSequence())
	}
	return rights.MayAdminister()
}

// authorizeRanges checks the caller's right to each sequence, and charges all the IDs to
// its rate or refuses them all. It charges before the IDs are granted, so that
// concurrent calls cannot exceed the rate together.
//
// A refill may be answered with fewer IDs than it asks for. So authorizeRanges lowers
// its count, in the request itself, to at most half of what the rate still allows.
func (a *authorizer) authorizeRanges(rights auth.Rights, requests ...*idraftv1.RangeRequest) error {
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
	available, total := a.limiter.Available(rights), int64(0)
	for _, req := range requests {
		if req.GetKey() != "" {
			if _, err := a.node.State().Lookup(req.GetSequence(), req.GetKey()); err == nil {
				continue // a repeated key gets its earlier range again, and takes no new IDs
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
			count = max(1, min(count, (available-total)/2))
			req.Count = &count
		}
		total += min(count, math.MaxInt64-total)
	}
	return a.limiter.Spend(rights, total)
}
