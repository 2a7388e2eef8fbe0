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

// Listed holds finished IDs, which the caller need not scramble, mint or format.
type Listed struct {
	// Numbers is empty for UUIDs. Texts is empty if the IDs are plain numbers.
	Numbers []int64
	Texts   []string
}

// List returns count IDs of a sequence of any kind. key is as in [Request].
func (l *Leader) List(ctx context.Context, name string, count int64, key string) (Listed, error) {
	var def ids.Definition
	w, err := l.window(name)
	if err == nil {
		def, err = w.definition()
	}
	if err == nil {
		err = checkList(def, count, key)
	}
	if err != nil {
		// As in confirmRefusals, only a confirmed leader may refuse.
		return Listed{}, cmp.Or(l.leadership.Confirm(ctx), err)
	}

	var list Listed
	if def.Kind != ids.UUID {
		if list.Numbers, err = l.numbers(ctx, w, def, count, key); err != nil {
			return Listed{}, err
		}
	}
	// Ranges has already counted the IDs of the kinds that it serves.
	if !def.Kind.Counts() {
		l.allocator.granted[def.Mode].Add(float64(count))
	}
	if def.HasText() {
		list.Texts = make([]string, count)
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

// checkList refuses a count whose IDs would not fit one reply, and a key outside gapless
// mode. It checks no limit that may have been lowered since a key was first used.
func checkList(def ids.Definition, count int64, key string) error {
	// each is the most bytes that one ID takes in a reply: the prefix, two bytes of
	// framing, and either a number (9 bytes) with its 19 digits, or the 36 characters of a
	// UUID.
	each := int64(len(def.Prefix)) + 2 + 9 + 19
	if def.Kind == ids.UUID {
		each = int64(len(def.Prefix)) + 2 + 36
	}
	switch {
	case count > ids.MaxListed:
		return ids.ErrInvalid.Errorf("count %d is above the %d IDs that one reply can list: ask for a range", count, ids.MaxListed)
	case def.HasText() && count > maxListBytes/each:
		return ids.ErrInvalid.Errorf("count %d is above the %d IDs with this prefix that one reply can list", count, maxListBytes/each)
	case key != "" && def.Mode != ids.Gapless:
		return fsm.ErrNoKeys(def.Name, def.Mode)
	case key != "" && count > 0:
		return nil // the FSM applies the max range, and only to a new key
	}
	return def.CheckCount(count)
}

// numbers returns count numeric IDs. It mints Snowflake IDs, and takes the others from a
// range, which it scrambles if the sequence is scrambled.
func (l *Leader) numbers(ctx context.Context, w *window, def ids.Definition, count int64, key string) ([]int64, error) {
	if def.Kind == ids.Snowflake {
		numbers := make([]int64, count)
		if err := w.generator.mint(ctx, l, def, numbers); err != nil {
			return nil, err
		}
		return numbers, checkStillOpen(w)
	}
	results, err := l.Ranges(ctx, []Request{{Sequence: def.Name, Count: count, Key: key, Scrambles: def.Kind == ids.Scrambled}})
	if err != nil {
		return nil, err
	}
	if results[0].Err != nil {
		return nil, results[0].Err
	}
	numbers := slices.AppendSeq(make([]int64, 0, count), results[0].Range.All())
	if def.Kind == ids.Scrambled {
		scrambler, err := w.scrambler()
		if err != nil {
			return nil, err
		}
		for i, value := range numbers {
			numbers[i] = scrambler.Scramble(value)
		}
		return numbers, checkStillOpen(w)
	}
	return numbers, nil
}

// checkStillOpen vouches for IDs that were made by the key or layout of w. Ranges and leases go
// by name, so a call that stalled across a deletion and a creation has them from the new
// sequence, whose own IDs could equal these. The deletion has then closed w.
func checkStillOpen(w *window) error {
	if def, closed := w.definition(); closed != nil {
		return ids.ErrUnavailable.Errorf("sequence %q or its leader changed during the call", def.Name)
	}
	return nil
}
