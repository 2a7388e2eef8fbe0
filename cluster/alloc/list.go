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

// Listed is finished IDs.
type Listed struct {
	// Numbers is empty for UUIDs, and Texts for plain numbers.
	Numbers []int64
	Texts   []string
}

// List returns count IDs of a sequence of any kind.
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
		return Listed{}, cmp.Or(l.term.Confirm(ctx), err) // as in confirmRefusals
	}

	var list Listed
	if def.Kind != ids.UUID {
		if list.Numbers, err = l.numbers(ctx, w, def, count, key); err != nil {
			return Listed{}, err
		}
	}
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

func checkList(def ids.Definition, count int64, key string) error {
	// The most that an ID takes in a reply: a number and its digits, or a UUID.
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
	}
	return def.CheckCount(count)
}

func (l *Leader) numbers(ctx context.Context, w *window, def ids.Definition, count int64, key string) ([]int64, error) {
	if def.Kind == ids.Snowflake {
		numbers := make([]int64, count)
		return numbers, w.generator.mint(ctx, l, def, numbers)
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
	}
	return numbers, nil
}
