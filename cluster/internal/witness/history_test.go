package witness

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestMergeFindsContradictions(t *testing.T) {
	known := History{{Term: 2, Leader: "a", First: 2, Last: 10}, {Term: 5, Leader: "b", First: 11, Last: 20}}
	for _, c := range []struct {
		fact Span
		want string
	}{
		{Span{Term: 2, Leader: "c"}, "term 2 had two leaders"},
		{Span{Term: 2, First: 11, Last: 11}, "term 5 committed log entry 11, although term 2 had committed up to entry 11"},
		{Span{Term: 3, First: 11, Last: 12}, "although term 3"},
		{Span{Term: 6, First: 20, Last: 30}, "term 6 committed log entry 20"},
		{Span{Term: 6, First: 5, Last: 5}, "term 6 committed log entry 5"},
		{Span{Term: 4, First: 30, Last: 30}, "although term 4"},
	} {
		for _, pair := range [][2]History{{known, {c.fact}}, {{c.fact}, known}} {
			if _, err := pair[0].Merge(pair[1]); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%+v: got %v, want %q", c.fact, err, c.want)
			}
		}
	}
}

// Any parts of one true history agree, in any order, however many terms have been dropped.
func TestPartsOfOneHistoryNeverContradictEachOther(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var facts []Span
		next := uint64(1)
		for term := range uint64(2 * maxSpans) {
			facts = append(facts, Span{Term: term + 1, Leader: fmt.Sprint(term)})
			for range random.IntN(3) {
				length := random.Uint64N(5)
				facts, next = append(facts, Span{Term: term + 1, First: next, Last: next + length}), next+length+1
			}
		}
		random.Shuffle(len(facts), func(i, j int) { facts[i], facts[j] = facts[j], facts[i] })
		var merged History
		for some := range slices.Chunk(facts, 1+random.IntN(20)) {
			var err error
			merged, err = merged.Merge(some)
			must.Succeed(t, err)
		}
		if len(merged) != maxSpans || merged.End().Index != next-1 {
			t.Fatalf("seed %d: %d spans up to %+v, want %d up to entry %d", seed, len(merged), merged.End(), maxSpans, next-1)
		}
	}
}
