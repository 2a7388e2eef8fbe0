package rpc

import (
	"context"
	"slices"
	"testing"

	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestABatchWithNothingRefusedIsAuthorisedWithoutAllocating(t *testing.T) {
	var a authorizer
	batch := &idraftv1.BatchRequest{
		Requests: slices.Repeat([]*idraftv1.RangeRequest{{Sequence: "s", Count: new(int64(1))}}, 10), RefuseIndividually: true,
	}
	for _, rate := range []int64{0, 1000} {
		rights := auth.Rights{Role: auth.Allocate, Patterns: []string{"s"}, Rate: rate}
		if allocations := testing.AllocsPerRun(10, func() {
			if _, err := answerRefused(nil, a.authorizeSequences(rights, batch)); err != nil {
				t.Fatal(err)
			}
		}); allocations != 0 {
			t.Errorf("%v allocations at rate %d", allocations, rate)
		}
	}
}

// The alarm finds the sequence of a result by its index in the request.
func TestTheHandlerSeesOnlyAllowedRequestsAndTheBatchStaysWhole(t *testing.T) {
	var a authorizer
	batch := &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{{Sequence: "other"}, {Sequence: "s"}}, RefuseIndividually: true}
	handler, err := answerRefused(func(_ context.Context, req any) (any, error) {
		if seen := req.(*idraftv1.BatchRequest).GetRequests(); len(seen) != 1 || seen[0].GetSequence() != "s" {
			t.Errorf("the handler saw %v", seen)
		}
		return new(idraftv1.BatchResponse), nil
	}, a.authorizeSequences(auth.Rights{Role: auth.Allocate, Patterns: []string{"s"}}, batch))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := handler(t.Context(), batch); err == nil || len(batch.GetRequests()) != 2 {
		t.Errorf("a reply without results gave %v, and left the batch as %v", err, batch)
	}
}
