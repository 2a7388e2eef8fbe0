package alloc

import (
	"errors"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestAScrambledSequenceGivesRangesOnlyToACallerThatScrambles(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.create(ids.DefineScrambledBits("scrambled", 32))
		l.wantRefused(Request{Sequence: "scrambled", Count: 1}, ids.ErrInvalid)
		must.Succeed(t, l.ask(Request{Sequence: "scrambled", Count: 1, Scrambles: true})[0].Err)
	})
}

func TestOnlyAUniqueSequenceCanBeBuffered(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		must.Succeed(t, l.ask(Request{Sequence: "unique", Refill: true})[0].Err)
		l.wantRefused(Request{Sequence: "ordered", Refill: true}, ids.ErrInvalid)
		l.wantRefused(Request{Sequence: "gapless", Key: "a", Refill: true}, ids.ErrInvalid)
	})
}

func TestAMixedBatchIsAnsweredInOrder(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		results := l.ask(
			Request{Sequence: "unique", Count: 2},
			Request{Sequence: "gapless", Key: "a", Count: 3},
			Request{Sequence: "ordered", Count: 4},
			Request{Sequence: "gapless", Key: "b", Count: 5},
		)
		for i, want := range []struct{ first, count int64 }{{1, 2}, {1, 3}, {1, 4}, {4, 5}} {
			if got := results[i]; got.Err != nil || got.Range.First != want.first || got.Range.Count != want.count {
				t.Errorf("request %d got %+v, want %+v", i, got, want)
			}
		}
	})
}

func TestAClientAheadOfAGaplessSequenceIsRefused(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		seen := l.ask(Request{Sequence: "gapless", Key: "a", Count: 1})[0].Seen
		l.wantRefused(Request{Sequence: "gapless", Key: "b", Count: 1, Seen: seen + 1}, ids.ErrBackwards)
		must.Succeed(t, l.ask(Request{Sequence: "gapless", Key: "b", Count: 1, Seen: seen})[0].Err)
	})
}

func TestAnAnsweredRequestNoLongerCountsAsWaiting(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		l.waiting.Store(maxWaiting - 1)
		// Each of these waits for the first extension of its window.
		l.wantNext("unique", 1)
		l.wantNext("ordered", 1)
	})
}

// The request may be the retry of a committed grant, so its caller must keep the key.
func TestAFullQueueIsNoFinalRefusalOfAGaplessRequest(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.fillQueue()
		_, err := l.Ranges(t.Context(), []Request{{Sequence: "gapless", Key: "a", Count: 1}})
		if !errors.Is(err, ids.ErrUnavailable) || errors.Is(err, ids.ErrLimit) {
			t.Errorf("got %v, want only %q", err, ids.ErrUnavailable)
		}
	})
}

func TestListScramblesWithTheKeyOfTheSequence(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.create(ids.DefineScrambledBits("scrambled", 32))
		s, err := l.Sequence(t.Context(), "scrambled")
		must.Succeed(t, err)
		scrambler, err := s.Scrambler()
		must.Succeed(t, err)
		list, err := l.List(t.Context(), ListRequest{Sequence: "scrambled", Count: 3})
		must.Succeed(t, err)
		for position := range ids.Position(3) {
			if got, want := list.Numbers[position], scrambler.Scramble(s.Value(position)); got != want {
				t.Errorf("ID %d is %d, want %d", position, got, want)
			}
		}
	})
}
