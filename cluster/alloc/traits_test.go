package alloc

import (
	"fmt"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestSequencesThatShareTheirTraitsStayApart(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		twin := ids.DefineCounter("twin")
		twin.Description = "differs from unique only in this and its name"
		l.create(twin)
		l.wantNext("unique", 1)
		l.wantNext("twin", 1)
		if a, b := l.windows.find("unique"), l.windows.find("twin"); a.traits != b.traits || a.current() != b.current() || a.pending != nil {
			t.Fatalf("the windows are %+v and %+v", a, b)
		}

		l.updateUnique(func(def *ids.Definition) { def.MaxRange = def.RangeSize })
		l.wantError(Request{Sequence: "unique", Count: 5000}, ids.ErrInvalid, `max range of sequence "unique"`)
		if got := l.ask(Request{Sequence: "twin", Count: 5000})[0]; got.Err != nil || got.Range.First != 2 {
			t.Errorf("the twin gave %+v", got)
		}
	})
}

// With its twin's key, a sequence would issue IDs that its own key gives for other values.
func TestScrambledTwinsKeepTheirOwnKeys(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		names := []string{"a", "b"}
		for _, name := range names {
			l.create(ids.DefineScrambledBits(name, 60))
		}
		for value := range int64(2) {
			for _, name := range names {
				list, err := l.List(t.Context(), ListRequest{Sequence: name, Count: 1})
				must.Succeed(t, err)
				s, err := l.Sequence(t.Context(), name)
				must.Succeed(t, err)
				scrambler, err := s.Scrambler()
				must.Succeed(t, err)
				if want := scrambler.Scramble(s.Start + value); list.Numbers[0] != want {
					t.Errorf("%s gave %d, and its key gives %d", name, list.Numbers[0], want)
				}
			}
		}
	})
}

// With its twin's lease, a sequence would mint as a worker that it may lease to a client.
func TestSnowflakeTwinsMintUnderTheirOwnLeases(t *testing.T) {
	layout, err := ids.NewLayout("twitter", 0, time.Unix(0, 0))
	must.Succeed(t, err)
	lead(t, func(t *testing.T, l testLeader) {
		names := []string{"a", "b"}
		for _, name := range names {
			l.create(ids.DefineSnowflake(name, layout))
			_, err := l.window(name)
			must.Succeed(t, err)
		}
		for _, name := range names {
			_, err := l.List(t.Context(), ListRequest{Sequence: name, Count: 1})
			must.Succeed(t, err)
			s, err := l.Sequence(t.Context(), name)
			must.Succeed(t, err)
			if workers, err := l.leadership.State().Workers(s); err != nil || len(workers) != 1 {
				t.Errorf("%s has minted with the workers %+v: %v", name, workers, err)
			}
		}
	})
}

func TestARefusalNamesItsSequenceThoughTheDefinitionIsShared(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		def := ids.DefineCounter("short")
		def.Max = 5
		l.create(def)
		l.wantError(Request{Sequence: "short", Seen: 9}, ids.ErrBackwards, `"short"`)
		l.wantError(Request{Sequence: "short", Note: "n"}, ids.ErrInvalid, `"short"`)
		l.wantError(Request{Sequence: "short", Series: Choice{Made: true, Scope: "x"}}, ids.ErrInvalid, `"short"`)
		l.wantError(Request{Sequence: "short", Count: 6}, ids.ErrExhausted, `"short"`)

		l.setClock("2027-03-10T12:00:00Z")
		l.createSeries(ids.Unique, nil)
		l.wantError(Request{Sequence: "s"}, ids.ErrInvalid, `"s"`)
		l.wantError(one("x", 2020_01_01), ids.ErrConflict, `"s"`)
		l.wantError(one("x", 2030_01_01), ids.ErrInvalid, `"s"`)
	})
}

func TestFewDefinitionsAreRemembered(t *testing.T) {
	h := new(host)
	for i := range int64(maxSharedTraits + 1) {
		if got := h.sharedTraits(ids.Definition{Name: fmt.Sprint(i), Start: i}); got.fixed.Start != i || len(h.shared) > maxSharedTraits {
			t.Fatalf("start %d gave %+v, and %d are remembered", i, got.fixed, len(h.shared))
		}
	}
}
