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

// checkNumeric refuses what Leaf's and Tinyid's routes cannot carry: a request key or a UUID.
func checkNumeric(name string, shape backend.Shape) error {
	switch {
	case shape.Mode == ids.Gapless:
		return ids.ErrInvalid.Errorf("sequence %q is gapless, and this route cannot carry a request key: use /v1 with an Idempotency-Key", name)
	case shape.Kind == ids.UUID:
		return ids.ErrInvalid.Errorf("sequence %q issues UUIDs, and this route carries only numbers: use /v1", name)
	}
	return nil
}

// admit reports whether to allocate, which it never is for HEAD.
func admit(ctx context.Context, src *backend.Source, method, name string, check func(string, backend.Shape) error) (bool, error) {
	shape, err := src.Shape(ctx, name)
	if err != nil {
		return false, err
	}
	refusal := check(name, shape)
	if refusal == nil && method != http.MethodHead {
		return true, nil
	}
	// The shape may be cached, and only a caller with rights may learn of it.
	_, err = src.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	return false, cmp.Or(err, refusal)
}

// takeNumbers returns count IDs without their text form, or none for HEAD.
func takeNumbers(ctx context.Context, src *backend.Source, method, name string, count int64) ([]int64, error) {
	if allocate, err := admit(ctx, src, method, name, checkNumeric); !allocate {
		return nil, err
	}
	granted, err := src.IDs.Next(ctx, &idraftv1.NextRequest{Sequence: name, Count: &count})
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
