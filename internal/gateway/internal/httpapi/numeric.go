package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// checkNumeric refuses a sequence that Leaf's and Tinyid's routes cannot serve. They
// carry only numbers, and no request key.
func checkNumeric(name string, info backend.SequenceInfo) error {
	switch {
	case info.Mode == ids.Gapless:
		return ids.ErrInvalid.Errorf("sequence %q is gapless, and this route cannot carry a request key: use /v1 with an Idempotency-Key", name)
	case info.Kind == ids.UUID:
		return ids.ErrInvalid.Errorf("sequence %q issues UUIDs, and this route carries only numbers: use /v1", name)
	}
	return nil
}

// shouldAllocate reports whether a request may go on to take IDs. It may not if check
// refuses the sequence, which is an error, or if the method is HEAD, which is none.
func shouldAllocate(ctx context.Context, api *backend.Client, method, name string, check func(string, backend.SequenceInfo) error) (bool, error) {
	info, err := api.CachedInfo(ctx, name)
	if err != nil {
		return false, err
	}
	refusal := check(name, info)
	if refusal == nil && method != http.MethodHead {
		return true, nil
	}
	// The info may come from the cache, and no later call will check the caller's rights.
	// Check them here, so that the reply tells a stranger nothing about the sequence.
	_, err = api.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	return false, cmp.Or(err, refusal)
}

// takeNumbers returns count IDs without their text form, or none for HEAD.
func takeNumbers(ctx context.Context, api *backend.Client, method, name string, count int64) ([]int64, error) {
	if allocate, err := shouldAllocate(ctx, api, method, name, checkNumeric); !allocate {
		return nil, err
	}
	granted, err := api.IDs.Next(ctx, &idraftv1.NextRequest{Sequence: name, Count: &count})
	return granted.GetIds(), err
}

// idList prints its IDs with commas between them.
type idList []int64

func (l idList) String() string {
	var text []byte
	for i, id := range l {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, id, 10)
	}
	return string(text)
}
