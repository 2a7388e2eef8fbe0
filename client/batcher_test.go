package client

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// holdNext keeps one call in flight until proceed is closed, so that later ones queue.
func (n *fakeNode) holdNext(t *testing.T, s *Sequence) (result <-chan error, proceed chan<- struct{}) {
	arrived, proceed := n.gate()
	result = nextLater(t.Context(), s)
	<-arrived
	return result, proceed
}

func TestCallersWhoArriveMeanwhileFormTheNextBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		c := connect(t, Config{}, n)
		s := c.Sequence("ordered")
		first, proceed := n.holdNext(t, s)
		results := []<-chan error{first}

		ctx, cancel := context.WithCancel(t.Context())
		leaver := nextLater(ctx, s)
		for range ids.MaxBatch + 5 {
			results = append(results, nextLater(t.Context(), s))
		}
		untilQueued(t, c, ids.MaxBatch+6)
		cancel()
		wantError(t, <-leaver, context.Canceled, ids.ErrUnavailable)
		close(proceed)
		for _, result := range results {
			check(t, <-result)
		}

		messages := n.received()
		equal(t, "messages", len(messages), 3)
		var seen uint64
		for i, size := range []int{1, ids.MaxBatch, 5} {
			requests := messages[i].GetBatch().GetRequests()
			equal(t, "requests", len(requests), 1)
			equal(t, "their count", requests[0].GetCount(), int64(size))
			equal(t, "seen", requests[0].GetSeen(), seen)
			seen += uint64(size)
		}
	})
}

func TestACallOverTheRateFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		c := connect(t, Config{}, n)
		s := c.Sequence("ordered")
		first, proceed := n.holdNext(t, s)
		results := []<-chan error{first}

		greedy := make(chan error, 1)
		go func() {
			_, err := s.Range(t.Context(), 5000)
			greedy <- err
		}()
		results = append(results, nextLater(t.Context(), s), nextLater(t.Context(), s))
		untilQueued(t, c, 3)
		n.play(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			if slices.ContainsFunc(m.GetBatch().GetRequests(), func(r *idraftv1.RangeRequest) bool { return r.GetCount() > 100 }) {
				return nil, refuse(ids.ErrLimit, "over the rate")
			}
			return n.answer(m), nil
		})
		close(proceed)
		wantError(t, <-greedy, ids.ErrLimit)
		for _, result := range results {
			check(t, <-result)
		}
	})
}

func TestCallsRefusedTogetherAreRetriedInOneMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		cluster.define("small", func(d *ids.Definition) { d.Mode, d.Max = ids.Ordered, 1 })
		n := cluster.start(t)
		c := connect(t, Config{}, n)
		s := c.Sequence("small")
		first, proceed := n.holdNext(t, s)
		var rest []<-chan error
		for range 100 {
			rest = append(rest, nextLater(t.Context(), s))
		}
		untilQueued(t, c, 100)
		n.play(nil)
		close(proceed)
		check(t, <-first)
		for _, result := range rest {
			wantError(t, <-result, ids.ErrExhausted)
		}
		equal(t, "messages", len(n.received()), 3)
	})
}

func TestFullQueueRefuses(t *testing.T) {
	b := &batcher{}
	for range maxQueued {
		check(t, b.enqueue(nil))
	}
	wantError(t, b.enqueue(nil), ids.ErrLimit)
}

func TestBadRepliesAreErrors(t *testing.T) {
	one := func(first, count, increment int64) []*idraftv1.RangeResult {
		return []*idraftv1.RangeResult{{Range: &idraftv1.Range{First: first, Count: count, Increment: increment}}}
	}
	for name, test := range map[string]struct {
		results []*idraftv1.RangeResult
		want    string
	}{
		"no results":      {nil, "0 results for 1"},
		"extra result":    {append(one(5, 2, 2), one(9, 2, 2)...), "2 results for 1"},
		"empty result":    {[]*idraftv1.RangeResult{{}}, "no range of"},
		"short":           {one(5, 1, 2), "2 were asked for"},
		"long":            {one(5, 3, 2), "2 were asked for"},
		"other increment": {one(5, 2, 1), "no range of"},
		"between values":  {one(6, 2, 2), "no range of"},
		"negative":        {one(-1, 2, 2), "no range of"},
		"overflow":        {one(math.MaxInt64, 2, 2), "no range of"},
		"already seen":    {one(1, 2, 2), "gone backwards"},
	} {
		runVirtual(t, name, func(t *testing.T) {
			cluster := newFakeCluster()
			cluster.define("odd", func(d *ids.Definition) { d.Mode, d.Increment = ids.Ordered, 2 })
			n := cluster.start(t)
			s := connect(t, Config{}, n).Sequence("odd")
			next(t, s)
			n.play(func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
				return &idraftv1.BatchResponse{Results: test.results}, nil
			})
			if _, err := s.Range(t.Context(), 2); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Fatalf("got error %v, want %q", err, test.want)
			}
			n.play(nil)
			equal(t, "ID afterwards", next(t, s), 3)
		})
	}
}

func TestAnswerToACallerWhoLeftGoesToNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		s := connect(t, Config{}, n).Sequence("ordered")
		next(t, s)
		_, proceed := n.gate()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		time.AfterFunc(minPatience/2, cancel)
		wantError(t, nextError(ctx, s), context.Canceled)
		close(proceed)
		equal(t, "ID", next(t, s), 3)
	})
}

func TestCallIsNotRetriedAfterItsCallerHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		s := connect(t, Config{}, n).Sequence("gapless")
		fail := n.failHeld(refuse(ids.ErrUnavailable, "no leader"))
		ctx, cancel := context.WithCancel(t.Context())
		leaver := nextLater(ctx, s)
		n.untilReceived(t, 1)
		cancel()
		wantError(t, <-leaver, context.Canceled)
		fail()
		equal(t, "ID", next(t, s), 1)
	})
}

func TestOnlyPlainCallsOnOneSequenceShareARequest(t *testing.T) {
	def := ids.DefineCounter("any")
	a, b := new(Sequence), new(Sequence)
	a.definition.Store(&def)
	b.definition.Store(&def)
	plain := ask{sequence: a, count: 1}
	for name, test := range map[string]struct {
		middle ask
		counts []int64
	}{
		"plain":            {ask{sequence: a, count: 5}, []int64{7}},
		"another sequence": {ask{sequence: b, count: 5}, []int64{1, 5, 1}},
		"request key":      {ask{sequence: a, count: 5, key: "k"}, []int64{1, 5, 1}},
		"refill":           {ask{sequence: a, count: 5, refill: true}, []int64{1, 5, 1}},
		"range size":       {ask{sequence: a}, []int64{1, 0, 1}},
		"large":            {ask{sequence: a, count: maxMerged + 1}, []int64{1, maxMerged + 1, 1}},
	} {
		var counts []int64
		for _, g := range merge(nil, []*call{{ask: plain}, {ask: test.middle}, {ask: plain}}) {
			counts = append(counts, g.message().GetCount())
		}
		if !slices.Equal(counts, test.counts) {
			t.Errorf("%s: requests for %v, want %v", name, counts, test.counts)
		}
	}
}
