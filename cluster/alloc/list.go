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
	Sequence   string
	Series     Choice
	Count      int64
	Key, Note  string
	Seen       ids.Position
	SeenPeriod ids.Date
	// ShardKey is nil if the caller gives none.
	ShardKey *int64
	// refill allows fewer IDs than Count, as [Request.Refill] does.
	refill bool
}

// forRange returns the request for the range from which the IDs of def are made.
func (req ListRequest) forRange(def *ids.Definition) Request {
	return Request{
		Sequence: def.Name, Series: req.Series, Count: req.Count, Key: req.Key, Note: req.Note, Seen: req.Seen, SeenPeriod: req.SeenPeriod,
		Refill: req.refill, Scrambles: def.Kind == ids.Scrambled, Finishes: def.NeedsFinishing(),
	}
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
	// Seen is [Result.Seen], or 0 for a kind that does not count.
	Seen ids.Position
}

// List returns IDs of a sequence of any kind.
func (l *Leader) List(ctx context.Context, req ListRequest) (Listed, error) {
	w, def, err := l.windowAndDefinition(req.Sequence)
	if err == nil {
		err = w.checkList(&def, req)
	}
	if err != nil {
		return Listed{}, l.refuse(ctx, err)
	}
	return l.list(ctx, w, def, req)
}

func (l *Leader) windowAndDefinition(name string) (*window, ids.Definition, error) {
	w, err := l.window(name)
	if err != nil {
		return nil, ids.Definition{}, err
	}
	def, err := w.definition()
	return w, def, err
}

// refuse returns err once the leadership is confirmed. As in confirmRefusals, only a confirmed
// leader may refuse.
func (l *Leader) refuse(ctx context.Context, err error) error {
	return cmp.Or(l.leadership.Confirm(ctx), err)
}

// list answers a request that has passed checkList.
func (l *Leader) list(ctx context.Context, w *window, def ids.Definition, req ListRequest) (list Listed, err error) {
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
	case def.Kind == ids.UUID:
		list.Texts = make([]string, req.Count)
		for i := range list.Texts {
			list.Texts[i] = def.NewUUID()
		}
	case def.HasText():
		list.Texts = make([]string, len(list.Numbers))
		for i, number := range list.Numbers {
			list.Texts[i] = def.Format(number)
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
	if err := cmp.Or(w.checkChoice(req.Series), w.checkNote(req.Note)); err != nil {
		return err
	}
	if req.ShardKey != nil {
		if err := def.CheckShardKey(*req.ShardKey); err != nil {
			return err
		}
	}
	switch count, most := req.Count, w.mostListed(def, req.Series.Scope); {
	case count > ids.MaxListed:
		return ids.ErrInvalid.Errorf("count %d is above the %d IDs that one reply can list: ask for a range", count, ids.MaxListed)
	case count > most:
		return ids.ErrInvalid.Errorf("count %d is above the %d IDs of this length that one reply can list", count, most)
	case req.Key != "" && def.Mode != ids.Gapless:
		return fsm.ErrNoKeys(def.Name, def.Mode)
	case req.Key != "" && count > 0:
		return nil // the FSM applies the max range, and only to a new key
	}
	return def.CheckCount(req.Count)
}

// mostListed returns how many IDs of a scope fit one reply.
func (w *window) mostListed(def *ids.Definition, scope string) int64 {
	if !def.HasText() {
		return ids.MaxListed
	}
	// each is the most bytes that one ID takes in a reply: its text with the framing, and a number.
	each := int64(len(def.Prefix)) + 19 + 2 + 9
	switch {
	case def.Kind == ids.UUID:
		each = int64(len(def.Prefix)) + 36 + 2
	case w.formatter != nil:
		each = int64(w.formatter.MaxBytes(ids.Series{Scope: scope})) + 3 + 9
	}
	return min(ids.MaxListed, maxListBytes/each)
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
	granted, err := l.oneRange(ctx, req.forRange(&def))
	if err != nil {
		return Listed{}, err
	}
	numbers := slices.AppendSeq(make([]int64, 0, granted.Range.Count), granted.Range.All())
	list := Listed{Numbers: numbers, Period: granted.Period, Seen: granted.Seen}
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

func (l *Leader) oneRange(ctx context.Context, req Request) (Result, error) {
	results, err := l.Ranges(ctx, []Request{req})
	if err != nil {
		return Result{}, err
	}
	return results[0], results[0].Err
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
