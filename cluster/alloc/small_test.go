package alloc

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func (l testLeader) updateGapless(edit func(*ids.Definition)) {
	l.t.Helper()
	_, err := l.Update(l.t.Context(), "gapless", func(d ids.Definition) (ids.Definition, error) {
		edit(&d)
		return d, nil
	})
	must.Succeed(l.t, err)
}

func (l testLeader) wantRange(got Result, first, count int64) {
	l.t.Helper()
	if got.Err != nil || got.Range.First != first || got.Range.Count != count {
		l.t.Fatalf("got %+v, want %d IDs from %d", got, count, first)
	}
}

func TestARequestWithNoCountGetsAShortLastRange(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
			def := ids.DefineCounter("int32-" + mode.String())
			def.Mode, def.Start, def.Max = mode, 2147482000, 2147483647
			l.create(def)
			request := func(key string, count int64) Request {
				if mode != ids.Gapless {
					key = ""
				}
				return Request{Sequence: def.Name, Key: key, Count: count}
			}
			l.wantRange(l.ask(request("full", 0))[0], 2147482000, 1000)
			l.wantRefused(request("exact", 649), ids.ErrExhausted)
			l.wantRefused(request("exact", 1000), ids.ErrExhausted)
			l.wantRange(l.ask(request("last", 0))[0], 2147483000, 648)
			l.wantRefused(request("more", 0), ids.ErrExhausted)
		}
		for _, count := range []int64{0, 648} {
			l.wantRange(l.ask(Request{Sequence: "int32-gapless", Key: "last", Count: count})[0], 2147483000, 648)
		}
	})
}

func TestTheLastGaplessRangeUnderConcurrentRequests(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.updateGapless(func(d *ids.Definition) { d.Max = 10 })
		var last, retry, one []Result
		ask := func(results *[]Result, key string, count int64) func() {
			return func() {
				var err error
				if *results, err = l.Ranges(t.Context(), []Request{{Sequence: "gapless", Key: key, Count: count}}); err != nil {
					t.Error(err)
				}
			}
		}
		overlap(ask(&last, "last", 0), ask(&retry, "last", 0), ask(&one, "one", 1))
		l.wantRange(one[0], 1, 1)
		l.wantRange(last[0], 2, 9)
		l.wantRange(retry[0], 2, 9)
	})
}

func TestTheLastGaplessRangeKeepsABatchRising(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.updateGapless(func(d *ids.Definition) { d.Max = 10 })
		results := l.ask(Request{Sequence: "gapless", Key: "a"}, Request{Sequence: "gapless", Key: "b", Count: 1}, Request{Sequence: "gapless", Key: "c"})
		if !errors.Is(results[0].Err, ids.ErrExhausted) {
			t.Errorf("the first request got %+v", results[0])
		}
		l.wantRange(results[1], 1, 1)
		l.wantRange(results[2], 2, 9)
	})
}

func TestAKeptKeyOutlivesLoweredLimits(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		first, err := l.List(t.Context(), ListRequest{Sequence: "gapless", Count: 50, Key: "kept"})
		must.Succeed(t, err)
		l.updateGapless(func(d *ids.Definition) { d.RangeSize, d.MaxRange = 5, 10 })
		if _, err := l.List(t.Context(), ListRequest{Sequence: "gapless", Count: 50, Key: "new"}); !errors.Is(err, ids.ErrInvalid) {
			t.Errorf("a new key above the max range got %v", err)
		}
		l.updateGapless(func(d *ids.Definition) { d.Max = 50 })
		again, err := l.List(t.Context(), ListRequest{Sequence: "gapless", Count: 50, Key: "kept"})
		if err != nil || !slices.Equal(again.Numbers, first.Numbers) {
			t.Errorf("the kept key got %v, %v", again.Numbers, err)
		}
		for count, want := range map[int64]ids.Reason{49: ids.ErrKeyReused, 0: ids.ErrInvalid} {
			if _, err := l.List(t.Context(), ListRequest{Sequence: "gapless", Count: count, Key: "kept"}); !errors.Is(err, want) {
				t.Errorf("the kept key with count %d got %v, want %q", count, err, want)
			}
		}
	})
}

func TestDescribeLowersTheRangeSizeOfASmallBufferedSequence(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		for i, test := range []struct {
			mode      ids.Mode
			max, want int64
		}{{ids.Unique, 999, 1}, {ids.Unique, 9999, 9}, {ids.Unique, 1 << 20, 1000}, {ids.Ordered, 999, 1000}, {ids.Gapless, 999, 1000}} {
			def := ids.DefineCounter(fmt.Sprint("s", i))
			def.Mode, def.Max = test.mode, test.max
			l.create(def)
			if s, err := l.Describe(t.Context(), def.Name); err != nil || s.RangeSize != test.want {
				t.Errorf("%+v: got %d, %v", test, s.RangeSize, err)
			}
		}
	})
}

func TestARefillTakesASmallShareWhateverTheRangeSize(t *testing.T) {
	for _, test := range []struct{ last, ask, want int64 }{{999, 0, 1}, {9999, 0, 9}, {999, 1000, 31}, {1 << 20, 0, 1000}, {1 << 20, 1250, 1000}} {
		r := newFixture(t, test.last)
		r.state.RangeSize = 1000
		r.failOver()
		r.wantRange(r.serve(Request{Count: test.ask, Refill: true}), 0, test.want)
		if spare := r.state.Mark - ids.Position(test.want); spare > 16 {
			t.Errorf("%+v: the window holds %d more", test, spare)
		}
	}
}
