package alloc

import (
	"context"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/must"
)

func TestAnEntryHoldsFewerCommandsOfACostlyKind(t *testing.T) {
	for cmd, want := range map[fsm.Command]int{new(fsm.Grant): 1024, new(fsm.Acquire): 8} {
		q := newQueue(nil)
		for range 2000 {
			q.push(true, proposal{commands: []fsm.Command{cmd}})
		}
		if _, commands := q.pop(); len(commands) != want || q.commands != 2000-want {
			t.Errorf("%T: an entry has %d and %d wait, want %d of 2000", cmd, len(commands), q.commands, want)
		}
	}
}

func TestProposalsThatShareAnEntryGetTheirOwnResults(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		grant := func(key string) Request { return Request{Sequence: "gapless", Key: key, Count: 1} }
		var first, pair, last []Result
		overlap(
			func() { first = l.ask(grant("a")) }, // the others wait for its entry
			func() { pair = l.ask(grant("b"), grant("c")) },
			func() { last = l.ask(grant("d")) },
		)
		for i, got := range []Result{first[0], pair[0], pair[1], last[0]} {
			if got.Range.First != int64(i+1) {
				t.Errorf("request %d got %+v, want %d", i, got, i+1)
			}
		}
	})
}

func TestARaiseReachesTheWindowAfterItsCallerHasTimedOut(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.wantNext("unique", 1)
		ctx, cancel := context.WithTimeout(t.Context(), syncTime/2)
		defer cancel()
		if _, err := l.Raise(ctx, "unique", Choice{}, 100); err == nil {
			t.Fatal("the raise was answered before it was written")
		}
		time.Sleep(time.Second)
		l.wantNext("unique", 100)
	})
}

// A window whose extension was dropped would wait for it until the Leadership ends.
func TestAFullQueueStillExtendsWindows(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.fillQueue()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		results, err := l.Ranges(ctx, []Request{{Sequence: "unique", Count: 1}})
		must.Succeed(t, err)
		must.Succeed(t, results[0].Err)
	})
}
