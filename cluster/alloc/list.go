package alloc

import (
	"cmp"
	"context"
	"slices"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// maxListBytes keeps a reply within the 4 MiB that gRPC clients accept by default.
const maxListBytes = 4_000_000

// ListRequest asks for finished IDs, which the caller need not scramble, mint, shard or format.
type ListRequest struct {
	// These are as in [Request], but Count is at least 1.
	Sequence  string
	Series    Choice
	Count     int64
	Key, Note string
	// ShardKey is nil if the caller gives none.
	ShardKey *int64
}

func (req ListRequest) shardKey() ids.ShardKey {
	if req.ShardKey == nil {
		return ids.NoShardKey
	}
	return ids.ShardKey(*req.ShardKey)
}

// Listed answers a ListRequest.
type Listed struct {
	// Numbers is empty if the IDs are text only. Texts is empty if they are plain numbers.
	Numbers []int64
	Texts   []string
	Period  Period
}

// List returns IDs of a sequence of any kind.
func (l *Leader) List(ctx context.Context, req ListRequest) (Listed, error) {
	var def ids.Definition
	w, err := l.window(req.Sequence)
	if err == nil {
		def, err = w.definition()
	}
	if err == nil {
		err = w.checkList(&def, req)
	}
	if err != nil {
		// As in confirmRefusals, only a confirmed leader may refuse.
		return Listed{}, cmp.Or(l.leadership.Confirm(ctx), err)
	}

	var list Listed
	if def.Kind != ids.UUID {
		if list, err = l.numbers(ctx, w, def, req); err != nil {
			return Listed{}, err
		}
	}
	// Ranges has already counted the IDs of the kinds that it serves.
	if !def.Kind.Counts() {
		l.allocator.granted[def.Mode].Add(float64(req.Count))
	}
	switch {
	case w.formatter != nil:
		list.format(w.formatter, req.Series.Scope)
	case def.HasText():
		list.Texts = make([]string, req.Count)
		for i := range list.Texts {
			if def.Kind == ids.UUID {
				list.Texts[i] = def.NewUUID()
			} else {
				list.Texts[i] = def.Format(list.Numbers[i])
			}
		}
	}
	return list, nil
}

// format turns the numbers into the IDs of a format. The bare numbers do not stay, since a caller
// that reads only those would take them for IDs.
func (list *Listed) format(f *ids.Formatter, scope string) {
	series := ids.Series{Scope: scope, Period: list.Period.First}
	list.Texts = make([]string, len(list.Numbers))
	for i, number := range list.Numbers {
		if list.Texts[i] = f.Text(series, number); f.Numeric() {
			list.Numbers[i] = f.Number(series, number)
		}
	}
	if !f.Numeric() {
		list.Numbers = nil
	}
}

// checkList refuses a count whose IDs would not fit one reply, and an option that does not suit
// the sequence. It checks no limit that may have been lowered since a key was first used.
func (w *window) checkList(def *ids.Definition, req ListRequest) error {
	if err := cmp.Or(req.Series.check(def), checkNote(req.Note, def)); err != nil {
		return err
	}
	if req.ShardKey != nil {
		if err := def.CheckShardKey(*req.ShardKey); err != nil {
			return err
		}
	}
	// each is the most bytes that one ID takes in a reply: its text with the framing, and a number.
	each := int64(len(def.Prefix)) + 19 + 2 + 9
	switch {
	case def.Kind == ids.UUID:
		each = int64(len(def.Prefix)) + 36 + 2
	case w.formatter != nil:
		each = int64(w.formatter.MaxBytes(ids.Series{Scope: req.Series.Scope})) + 3 + 9
	}
	switch count := req.Count; {
	case count > ids.MaxListed:
		return ids.ErrInvalid.Errorf("count %d is above the %d IDs that one reply can list: ask for a range", count, ids.MaxListed)
	case def.HasText() && count > maxListBytes/each:
		return ids.ErrInvalid.Errorf("count %d is above the %d IDs of this length that one reply can list", count, maxListBytes/each)
	case req.Key != "" && def.Mode != ids.Gapless:
		return fsm.ErrNoKeys(def.Name, def.Mode)
	case req.Key != "" && count > 0:
		return nil // the FSM applies the max range, and only to a new key
	}
	return def.CheckCount(req.Count)
}

// numbers returns the numbers of the IDs. It mints those of a Snowflake sequence, and takes the
// others from a range, which it scrambles or shards as the sequence asks.
func (l *Leader) numbers(ctx context.Context, w *window, def ids.Definition, req ListRequest) (Listed, error) {
	if def.Kind == ids.Snowflake {
		numbers := make([]int64, req.Count)
		if err := w.generator.mint(ctx, l, def, numbers, req.shardKey()); err != nil {
			return Listed{}, err
		}
		return Listed{Numbers: numbers}, checkStillOpen(w)
	}
	results, err := l.Ranges(ctx, []Request{{
		Sequence: def.Name, Series: req.Series, Count: req.Count, Key: req.Key, Note: req.Note, Scrambles: def.Kind == ids.Scrambled, Finishes: def.NeedsFinishing(),
	}})
	if err != nil {
		return Listed{}, err
	}
	if results[0].Err != nil {
		return Listed{}, results[0].Err
	}
	list := Listed{Numbers: slices.AppendSeq(make([]int64, 0, req.Count), results[0].Range.All()), Period: results[0].Period}
	switch {
	case def.Kind == ids.Scrambled:
		scrambler, err := w.scrambler()
		if err != nil {
			return Listed{}, err
		}
		for i, value := range list.Numbers {
			list.Numbers[i] = scrambler.Scramble(value)
		}
	case def.Shards != 0:
		for i, value := range list.Numbers {
			list.Numbers[i] = def.Shard(value, req.shardKey())
		}
	case def.TextFormat == "":
		return list, nil
	}
	return list, checkStillOpen(w)
}

// checkStillOpen vouches for IDs that were made by the definition of w. Ranges and leases go
// by name, so a call that stalled across a deletion and a creation has them from the new
// sequence, whose own IDs could equal these. The deletion has then closed w.
func checkStillOpen(w *window) error {
	if def, closed := w.definition(); closed != nil {
		return ids.ErrUnavailable.Errorf("sequence %q or its leader changed during the call", def.Name)
	}
	return nil
}
