package httpapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// These routes tell of IDs and take none. Like the ledger's, they have prefixes of their own,
// since GET /v1/sequences/a/decode shows the sequence "a/decode".

// maxLookupList is the most IDs of a key that a lookup lists one by one.
const maxLookupList = 1000

// foundKey is what a request key was given. All its IDs are in their text form.
type foundKey struct {
	IDs []string `json:"ids,omitempty"`
	view.Range
}

func (a v1) lookup(ctx context.Context, c call) (reply, error) {
	key, scope := c.query.Get("key"), c.query.Get("scope")
	if err := cmp.Or(ids.CheckName(c.name), c.checkQuery("a lookup", "key", "scope"), ids.CheckKey(key)); err != nil {
		return reply{}, err
	}
	def, _, err := a.Definition(ctx, c.name)
	if err := cmp.Or(err, def.CheckChoice(scope, 0)); err != nil {
		return reply{}, err
	}
	answer, err := a.IDs.Lookup(ctx, &idraftv1.LookupRequest{
		Sequence: c.name, Key: key, Series: idraftv1.NewSeriesChoice(scope, 0), Finishes: def.NeedsFinishing(),
	})
	if err != nil {
		return reply{}, err
	}
	// Only a gapless sequence has keys, and it has no shards, so the format alone finishes a number.
	numbers := answer.GetRange().AsRange()
	found := foundKey{Range: view.NewRange(numbers, answer.GetPeriod())}
	format, series := def.Formatter(), ids.Series{Scope: scope, Period: found.Period}
	found.First, found.Last = format.Text(series, numbers.First), format.Text(series, numbers.Last())
	if numbers.Count <= maxLookupList {
		for number := range numbers.All() {
			found.IDs = append(found.IDs, format.Text(series, number))
		}
	}
	return jsonLine(found)
}

func (a v1) decode(ctx context.Context, c call) (reply, error) {
	if err := cmp.Or(ids.CheckName(c.name), c.checkQuery("decoding", "id")); err != nil {
		return reply{}, err
	}
	if !c.query.Has("id") {
		return reply{}, ids.ErrInvalid.Errorf("decoding needs an id, as in ?id=INV-000042")
	}
	decoded, err := a.decodeID(ctx, c.name, c.query.Get("id"))
	if err != nil {
		return reply{}, err
	}
	return jsonLine(decoded)
}

func (a v1) decodeID(ctx context.Context, name, id string) (view.Decoded, error) {
	switch def, err := a.readDefinition(ctx, name); {
	case isRefusal(err):
		return a.decodeAsApplication(ctx, name, id, err)
	case err != nil:
		return view.Decoded{}, err
	case def.Kind == ids.UUID:
		return view.DecodeUUID(def, id)
	}
	decoded, err := a.Admin.Decode(ctx, &idraftv1.DecodeRequest{Name: name, Id: id})
	if err != nil {
		return view.Decoded{}, err
	}
	return view.NewDecoded(id, decoded), nil
}

// decodeAsApplication reads what a format shows, for a caller that may only allocate. It leaves
// the position out, since an agent keeps a scrambled sequence's key to itself. For a sequence
// without a format, the refusal stands.
func (a v1) decodeAsApplication(ctx context.Context, name, id string, refusal error) (view.Decoded, error) {
	def, err := a.describe(ctx, name)
	if err != nil || def.TextFormat == "" {
		return view.Decoded{}, cmp.Or(err, refusal)
	}
	series, number, err := def.Formatter().Parse(id)
	return view.Decoded{ID: id, Period: series.Period, Scope: series.Scope, Number: &number}, err
}

func isRefusal(err error) bool {
	return errors.Is(err, ids.ErrDenied) || errors.Is(err, ids.ErrUnauthenticated)
}

// describe returns a definition to a caller that may allocate from the sequence.
func (a v1) describe(ctx context.Context, name string) (ids.Definition, error) {
	described, err := a.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	if err != nil {
		return ids.Definition{}, err
	}
	return described.GetDefinition().AsDefinition()
}

// readDefinition returns a definition to a caller that may read the sequence.
func (a v1) readDefinition(ctx context.Context, name string) (ids.Definition, error) {
	found, err := a.Admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: name})
	if err != nil {
		return ids.Definition{}, err
	}
	return found.GetSequence().GetDefinition().AsDefinition()
}
