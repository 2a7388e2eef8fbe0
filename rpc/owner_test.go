package rpc

import (
	"testing"

	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestRequestsWithoutAKeyPayNothingForShares(t *testing.T) {
	ctx, rights := t.Context(), auth.Rights{Name: "shop", Hash: auth.Hash("secret")}
	one := &idraftv1.RangeRequest{Sequence: "orders"}
	for _, req := range []any{one, &idraftv1.NextRequest{Sequence: "orders"}, &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{one, one}}} {
		if n := testing.AllocsPerRun(10, func() { withForwardedOwner(withOwner(ctx, rights, req)) }); n > 0 {
			t.Errorf("%T costs %v allocations", req, n)
		}
	}
}
