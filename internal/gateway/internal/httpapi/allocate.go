package httpapi

import (
	"cmp"
	"context"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const keyHeader = "Idempotency-Key"

func (a v1) next(ctx context.Context, c call) (reply, error) {
	count, key, err := c.allocation()
	if err != nil {
		return reply{}, err
	}
	granted, err := a.IDs.Next(ctx, &idraftv1.NextRequest{Sequence: c.name, Count: count, Key: key})
	if err != nil {
		return reply{}, err
	}
	list := view.IDs{IDs: granted.GetTexts()}
	if len(list.IDs) == 0 {
		list = view.NewIDs(granted.GetIds())
	}
	if prefersText(c.Request) {
		return textReply(strings.Join(list.IDs, "\n") + "\n"), nil
	}
	return jsonLine(list)
}

func (a v1) takeRange(ctx context.Context, c call) (reply, error) {
	count, key, err := c.allocation()
	if err != nil {
		return reply{}, err
	}
	granted, err := a.IDs.Range(ctx, &idraftv1.RangeRequest{Sequence: c.name, Count: count, Key: key})
	if err != nil {
		return reply{}, err
	}
	return jsonLine(view.NewRange(rangeOf(granted)))
}

func rangeOf(granted *idraftv1.RangeResponse) ids.Range {
	r := granted.GetRange()
	return ids.Range{First: r.GetFirst(), Count: r.GetCount(), Increment: r.GetIncrement()}
}

// allocation checks a request for IDs. The count is nil if it names none.
func (c call) allocation() (count *int64, key string, err error) {
	count, countErr := optionalCount(c.query, "count")
	key, keyErr := single(c.Header, keyHeader)
	if keyErr == nil && c.Header[keyHeader] != nil {
		keyErr = ids.CheckKey(key)
	}
	return count, key, cmp.Or(ids.CheckName(c.name), countErr, keyErr)
}
