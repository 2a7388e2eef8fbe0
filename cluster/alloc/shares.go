package alloc

import (
	"context"

	"github.com/idraft/idraft/fsm"
)

type ownerKey struct{}

// WithOwner returns a context whose leases and request keys count against the share of owner.
func WithOwner(ctx context.Context, owner fsm.Owner) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}
