package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// checkNumeric refuses a sequence that Leaf's and Tinyid's routes cannot serve. They
// carry only numbers, and no request key, scope or date.
func checkNumeric(name string, info backend.SequenceInfo) error {
	if info.Mode == ids.Gapless {
		return ids.ErrInvalid.Errorf("sequence %q is gapless, and this route cannot carry a request key: use /v1 with an Idempotency-Key", name)
	}
	if why := info.WhyNotNumbers(); why != "" {
		return ids.ErrInvalid.Errorf("sequence %q %s; this route carries only a name and numbers: use /v1", name, why)
	}
	return nil
}

// checkNoOptions refuses a date, a shard key and the like where to ignore one would give a wrong ID.
// On other sequences a parameter of such a name is ignored, as Leaf and Tinyid ignore it.
func checkNoOptions(info backend.SequenceInfo, parameters url.Values) error {
	if info.Reset == ids.Never && !info.Sharded {
		return nil
	}
	return refuseOptions(parameters)
}

// shouldAllocate reports whether a request may go on to take IDs. It may not if check
// refuses the sequence, which is an error, or if the method is HEAD, which is none.
func shouldAllocate(
	ctx context.Context, api *backend.Client, method, name string, check func(string, backend.SequenceInfo) error,
) (info backend.SequenceInfo, allocate bool, err error) {
	if info, err = api.CachedInfo(ctx, name); err != nil {
		return info, false, err
	}
	refusal := check(name, info)
	if refusal == nil && method != http.MethodHead {
		return info, true, nil
	}
	// The info may come from the cache, and no later call will check the caller's rights.
	// Check them here, so that the reply tells a stranger nothing about the sequence.
	_, err = api.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	return info, false, cmp.Or(err, refusal)
}

// takeNumbers returns count IDs without their text form, or none for HEAD.
func takeNumbers(ctx context.Context, api *backend.Client, method, name string, count int64, parameters url.Values) ([]int64, error) {
	info, allocate, err := shouldAllocate(ctx, api, method, name, func(name string, info backend.SequenceInfo) error {
		return cmp.Or(checkNumeric(name, info), checkNoOptions(info, parameters))
	})
	if !allocate {
		return nil, err
	}
	return api.NextNumbers(ctx, name, info, count)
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
