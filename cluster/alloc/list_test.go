package alloc

import (
	"errors"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestACallThatStallsAcrossAReplacementMakesNoIDs(t *testing.T) {
	snowflake := func(epoch int64) ids.Definition {
		layout, err := ids.NewLayout("twitter", 0, time.Unix(epoch, 0))
		must.Succeed(t, err)
		return ids.DefineSnowflake("events", layout)
	}
	pairs := [][2]ids.Definition{
		{ids.DefineScrambledBits("codes", 20), ids.DefineScrambledBits("codes", 21)},
		{snowflake(0), snowflake(1)},
	}
	lead(t, func(t *testing.T, l testLeader) {
		for _, pair := range pairs {
			old := pair[0]
			l.create(old)
			w, err := l.window(old.Name) // as List does before it stalls
			must.Succeed(t, err)
			_, err = l.Delete(t.Context(), fsm.Delete{Name: old.Name, Request: "r"})
			must.Succeed(t, err)
			l.create(pair[1])
			if numbers, err := l.numbers(t.Context(), w, old, ListRequest{Count: 1}); !errors.Is(err, ids.ErrUnavailable) {
				t.Errorf("the old definition of %q gave %v, %v", old.Name, numbers, err)
			}
			_, err = l.List(t.Context(), ListRequest{Sequence: old.Name, Count: 1})
			must.Succeed(t, err)
		}
	})
}

func TestAListedIDEqualsItsShardKey(t *testing.T) {
	const shards = 16
	layout, err := ids.NewLayout("twitter", 0, time.Unix(0, 0))
	must.Succeed(t, err)
	lead(t, func(t *testing.T, l testLeader) {
		for _, def := range []ids.Definition{ids.DefineCounter("orders"), ids.DefineSnowflake("events", layout)} {
			def.Shards = shards
			l.create(def)
			issued := map[int64]bool{}
			for _, key := range []int64{0, 5, 5, 15, 16, 1<<63 - 1, 3} {
				list, err := l.List(t.Context(), ListRequest{Sequence: def.Name, Count: 300, ShardKey: &key})
				must.Succeed(t, err)
				for _, id := range list.Numbers {
					if id%shards != key%shards || issued[id] {
						t.Fatalf("%s gave %d for key %d; issued before: %v", def.Name, id, key, issued[id])
					}
					issued[id] = true
				}
			}
			if len(issued) != 7*300 {
				t.Errorf("%s gave %d IDs", def.Name, len(issued))
			}
		}
		l.wantRefused(Request{Sequence: "orders", Count: 1}, ids.ErrInvalid)
		if list, err := l.List(t.Context(), ListRequest{Sequence: "unique", Count: 1, ShardKey: new(int64(1))}); !errors.Is(err, ids.ErrInvalid) {
			t.Errorf("a sequence without shards gave %v, %v", list, err)
		}
	})
}
