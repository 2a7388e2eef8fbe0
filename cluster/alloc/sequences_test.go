package alloc

import (
	"testing"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestARaiseDiscardsTheWindowBelowIt(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.wantNext("unique", 1)
		_, err := l.Raise(t.Context(), "unique", Choice{}, 100)
		must.Succeed(t, err)
		l.wantNext("unique", 100)
	})
}

func TestAnImportDiscardsTheWindowBelowIt(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		importAt := func(next int64) {
			results, err := l.Import(t.Context(), []*fsm.Import{{Definition: ids.DefineCounter("orders"), Next: next, Force: true}})
			must.Succeed(t, err)
			must.Succeed(t, results[0].Err)
		}
		importAt(10)
		l.wantNext("orders", 10)
		importAt(100)
		l.wantNext("orders", 100)
	})
}

func TestASequenceServesAgainOnceItIsRecreated(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		before := l.next("unique")
		_, err := l.Delete(t.Context(), fsm.Delete{Name: "unique"})
		must.Succeed(t, err)
		l.wantRefused(Request{Sequence: "unique", Count: 1}, ids.ErrNotFound)
		l.create(ids.DefineCounter("unique"))
		if after := l.next("unique"); after <= before {
			t.Errorf("%d follows %d", after, before)
		}
	})
}

func (l testLeader) updateUnique(edit func(*ids.Definition)) {
	l.t.Helper()
	_, err := l.Update(l.t.Context(), "unique", func(def ids.Definition) (ids.Definition, error) {
		edit(&def)
		return def, nil
	})
	must.Succeed(l.t, err)
}

func TestAHigherMaxRevivesAnExhaustedSequence(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		l.updateUnique(func(def *ids.Definition) { def.Max = 2 })
		l.wantNext("unique", 1)
		l.wantNext("unique", 2)
		l.wantRefused(Request{Sequence: "unique", Count: 1}, ids.ErrExhausted)
		l.updateUnique(func(def *ids.Definition) { def.Max = 3 })
		l.wantNext("unique", 3)
	})
}

func TestOverlappingUpdatesBothTakeEffect(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		overlap(
			func() { l.updateUnique(func(def *ids.Definition) { def.Max = 5000 }) },
			func() { l.updateUnique(func(def *ids.Definition) { def.RangeSize = 7 }) },
		)
		s, err := l.Sequence(t.Context(), "unique")
		if must.Succeed(t, err); s.Max != 5000 || s.RangeSize != 7 {
			t.Errorf("the max is %d and the range size %d, want 5000 and 7", s.Max, s.RangeSize)
		}
	})
}

func TestPeekGivesTheLastIDGrantedAndNotTheMark(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		for name, key := range map[string]string{"unique": "", "ordered": "", "gapless": "a"} {
			must.Succeed(t, l.ask(Request{Sequence: name, Key: key, Count: 3})[0].Err)
			if got, err := l.Peek(t.Context(), name, Choice{}, false); err != nil || got != 3 {
				t.Errorf("%s gave %d, %v, want 3", name, got, err)
			}
		}
	})
}
