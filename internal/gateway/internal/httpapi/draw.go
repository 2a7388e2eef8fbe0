package httpapi

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// draw is the RPC Draw, for SDKs that speak HTTP. Its key is a parameter, since a header cannot
// carry every key: it would lose the spaces at its ends.
func (a v1) draw(ctx context.Context, c call) (reply, error) {
	request, err := c.parseDraw()
	if err != nil {
		return reply{}, err
	}
	drawn, err := a.IDs.Draw(ctx, request)
	if status.Code(err) == codes.Unimplemented {
		err = ids.ErrConflict.Errorf("the leader's release is too old for this client: upgrade every node of the cluster")
	}
	if err != nil {
		return reply{}, err
	}
	return jsonLine(newDrawBody(drawn))
}

func (c call) parseDraw() (*idraftv1.DrawRequest, error) {
	if c.Header[keyHeader] != nil {
		return nil, ids.ErrInvalid.Errorf("this route takes its request key in the parameter key, and not in %s", keyHeader)
	}
	queryErr := c.checkQuery("a draw", "count", "refill", "ahead", "key", "key_optional", "scope", "date", "note", "shard_key", "numeric", "seen", "seen_period")
	o, optionsErr := c.parseOptions(scopeOption, dateOption, noteOption, shardKeyOption)
	count, countErr := wholeNumber(c.query, "count", 63)
	ahead, aheadErr := wholeNumber(c.query, "ahead", 63)
	seen, seenErr := wholeNumber(c.query, "seen", 64)
	refill, refillErr := truthValue(c.query, "refill")
	keyOptional, keyOptionalErr := truthValue(c.query, "key_optional")
	numeric, numericErr := truthValue(c.query, "numeric")
	request := &idraftv1.DrawRequest{
		Sequence: c.name, Count: int64(count), Refill: refill, Ahead: int64(ahead), Key: c.query.Get("key"), KeyOptional: keyOptional,
		Series: o.series, Note: o.note, ShardKey: o.shardKey, Numeric: numeric, Seen: seen, SeenPeriod: c.query.Get("seen_period"),
	}
	return request, cmp.Or(ids.CheckName(c.name), optionsErr, queryErr, countErr, aheadErr, seenErr, refillErr, keyOptionalErr, numericErr)
}

// wholeNumber parses a parameter of at most that many bits, and returns 0 if it is absent.
func wholeNumber(query url.Values, name string, bits int) (uint64, error) {
	text, err := singleValue(query, name)
	if err != nil || !query.Has(name) {
		return 0, err
	}
	n, err := strconv.ParseUint(text, 10, bits)
	if err != nil {
		return 0, ids.ErrInvalid.Errorf("%s must be a decimal number from 0 to 2^%d-1, not %.40q", name, bits, text)
	}
	return n, nil
}

// truthValue parses a parameter that is true or false, and returns false if it is absent.
func truthValue(query url.Values, name string) (bool, error) {
	text, err := singleValue(query, name)
	if err == nil && query.Has(name) && text != "true" && text != "false" {
		err = ids.ErrInvalid.Errorf("%s must be true or false, not %.40q", name, text)
	}
	return text == "true", err
}

// drawBody is the JSON form of a DrawResponse.
type drawBody struct {
	Mode   string      `json:"mode"`
	Range  *view.Range `json:"range,omitempty"`
	Shards int64       `json:"shards,omitempty"`
	Prefix string      `json:"prefix,omitempty"`
	Width  int32       `json:"width,omitempty"`
	IDs    []string    `json:"ids,omitempty"`
	Texts  []string    `json:"texts,omitempty"`
	Seen   uint64      `json:"seen,string,omitempty"`
	Period string      `json:"period,omitempty"`
	Runway *runwayBody `json:"runway,omitempty"`
}

type runwayBody struct {
	Least        int64  `json:"least"`
	Most         int64  `json:"most"`
	MaxAgeMillis *int64 `json:"max_age_ms,omitempty"`
}

func newDrawBody(drawn *idraftv1.DrawResponse) drawBody {
	body := drawBody{
		Mode:   strings.ToLower(strings.TrimPrefix(drawn.GetMode().String(), "MODE_")),
		Shards: drawn.GetShards(), Prefix: drawn.GetPrefix(), Width: drawn.GetWidth(),
		IDs: make([]string, len(drawn.GetIds())), Texts: drawn.GetTexts(), Seen: drawn.GetSeen(), Period: drawn.GetPeriod().GetFirstDay(),
	}
	for i, id := range drawn.GetIds() {
		body.IDs[i] = strconv.FormatInt(id, 10)
	}
	if drawn.GetRange() != nil {
		body.Range = new(view.NewRange(drawn.GetRange().AsRange(), nil))
	}
	if limits := drawn.GetRunway(); limits != nil {
		body.Runway = &runwayBody{Least: limits.GetLeast(), Most: limits.GetMost()}
		if limits.GetMaxAge() != nil {
			body.Runway.MaxAgeMillis = new(limits.GetMaxAge().AsDuration().Milliseconds())
		}
	}
	return body
}
