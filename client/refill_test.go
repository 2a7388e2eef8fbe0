package client

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestRefillsComeEarlyAndFollowDemand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		n := cluster.start(t)
		s := connect(t, Config{Runway: time.Hour}, n).Sequence("unique")
		next(t, s)
		awaitRefills(s)
		first := n.requests()[0]
		equal(t, "first refill is one range", first.GetCount() == 1000 && first.GetRefill(), true)
		equal(t, "mark after one ID", cluster.mark("unique"), 1000)

		for used := ids.Position(2); used <= 20_000; used++ {
			next(t, s)
			awaitRefills(s)
			ahead := cluster.mark("unique") - used
			if ahead < max(700, used) || ahead > 2000+2*maxExtrapolation*used {
				t.Fatalf("%d IDs are held after %d were used", ahead, used)
			}
		}
		equal(t, "ranges after merging", len(s.buffer.queue.ranges), 1)
	})
}

func TestShortScatteredRefills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		n := cluster.start(t)
		n.setScript(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			cluster.locked(func() { cluster.marks["unique"]++ })
			m.GetBatch().GetRequests()[0].Count = proto.Int64(1)
			return n.answer(m), nil
		})
		s := connect(t, Config{}, n).Sequence("unique")
		equal(t, "first ID", next(t, s), 2)
		awaitRefills(s)
		equal(t, "ranges held", len(s.buffer.queue.ranges), maxBufferedRanges)
		got, err := s.NextN(t.Context(), 2*maxBufferedRanges)
		must.Succeed(t, err)
		for i, id := range got {
			equal(t, "ID", id, int64(4+2*i))
		}
	})
}

func TestRunwayIsASmallShareOfWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const capacity, used = 1_000_000, 50_000
		cluster := newFakeCluster()
		cluster.define("small", func(d *ids.Definition) { d.Max = capacity })
		s := connect(t, Config{}, cluster.start(t)).Sequence("small")
		_, err := s.NextN(t.Context(), used)
		must.Succeed(t, err)
		awaitRefills(s)
		if held := cluster.mark("small") - used; held > capacity/100 {
			t.Fatalf("one client holds %d of %d IDs", held, capacity)
		}
	})
}

func TestExhaustionShowsOnlyWhenIDsRunOutAndEndsWithAHigherMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const start = math.MaxInt64 - 1999
		cluster := newFakeCluster()
		cluster.define("end", func(d *ids.Definition) { d.Start, d.Max = start, start+1499 })
		n := cluster.start(t)
		s := connect(t, Config{}, n).Sequence("end")
		for i := range int64(2000) {
			if i == 1490 {
				_, err := s.NextN(t.Context(), 11)
				wantError(t, err, ids.ErrExhausted)
			}
			if i == 1500 {
				wantError(t, nextError(t.Context(), s), ids.ErrExhausted)
				cluster.define("end", func(d *ids.Definition) { d.Start = start })
			}
			equal(t, "ID", next(t, s), start+i)
			awaitRefills(s)
		}
		wantError(t, nextError(t.Context(), s), ids.ErrExhausted)
	})
}

func TestRefusedRefillsDoNotSpin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		n := cluster.start(t)
		s := connect(t, Config{}, n).Sequence("unique")
		next(t, s)
		cluster.locked(func() { cluster.marks["unique"] = math.MaxInt64 }) // another client has taken the rest
		for range 999 {
			next(t, s)
			awaitRefills(s)
		}
		equal(t, "requests", len(n.requests()), 2)
		wantError(t, nextError(t.Context(), s), ids.ErrExhausted)
	})
}

func TestAnIdleClientHoldsLittleOfASmallSequence(t *testing.T) {
	for last, most := range map[int64]ids.Position{9: 0, 999: 9, 9999: 30} {
		synctest.Test(t, func(t *testing.T) {
			cluster := newFakeCluster()
			cluster.define("small", func(d *ids.Definition) { d.Max = last })
			s := connect(t, Config{}, cluster.start(t)).Sequence("small")
			next(t, s)
			awaitRefills(s)
			if held := cluster.mark("small") - 1; held > most {
				t.Errorf("after one ID the client holds %d of %d", held, last)
			}
		})
	}
}

func TestACallForMoreThanIsLeftDoesNotDrainTheSequence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		cluster.define("small", func(d *ids.Definition) { d.Max = 999 })
		cluster.locked(func() { cluster.marks["small"] = 900 })
		s := connect(t, Config{}, cluster.start(t)).Sequence("small")
		_, err := s.NextN(t.Context(), 100)
		wantError(t, err, ids.ErrExhausted)
		awaitRefills(s)
		equal(t, "mark", cluster.mark("small"), 901)

		cluster.define("small", func(d *ids.Definition) { d.Max = 1000 })
		got, err := s.NextN(t.Context(), 100)
		must.Succeed(t, err)
		equal(t, "last ID under the raised max", got[99], 1000)
	})
}

func TestTheRunwayFollowsARaisedMax(t *testing.T) {
	for last, want := range map[int64]struct{ least, most ids.Position }{1999: {1, 20}, math.MaxInt64: {1000, 10_000}} {
		synctest.Test(t, func(t *testing.T) {
			cluster := newFakeCluster()
			cluster.define("small", func(d *ids.Definition) { d.Max = 99 })
			s := connect(t, Config{}, cluster.start(t)).Sequence("small")
			next(t, s)
			cluster.define("small", func(d *ids.Definition) { d.Max = last })
			for range 109 {
				next(t, s)
			}
			awaitRefills(s)
			if held := cluster.mark("small") - 110; held < want.least || held > want.most {
				t.Errorf("with a max of %d the client holds %d IDs, want %+v", last, held, want)
			}
		})
	}
}

func TestBackwardsIsReportedOnceTheBufferIsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		s := connect(t, Config{}, cluster.start(t)).Sequence("unique")
		next(t, s)
		cluster.locked(func() { cluster.marks["unique"] = 0 })
		for want := int64(2); want <= 1000; want++ {
			equal(t, "ID", next(t, s), want)
			awaitRefills(s)
			if want == 200 { // after the first refusal, and before the last block is opened
				cluster.locked(func() { cluster.marks["unique"] = 5000 })
				time.Sleep(cooldownAfterRefusal)
			}
		}
		wantError(t, nextError(t.Context(), s), ids.ErrBackwards)
		equal(t, "ID once the cluster is ahead", next(t, s), 5001)
	})
}

func TestRefusedRefillDoesNotFailALaterCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		s := connect(t, Config{}, n).Sequence("unique")
		refuseFirst := n.holdThenFail(refuse(ids.ErrExhausted, "the max has not been raised yet"))
		early := nextAsync(t.Context(), s)
		n.awaitReceived(t, 1)
		late := nextAsync(t.Context(), s)
		synctest.Wait()
		refuseFirst()
		must.Succeed(t, <-late)
		wantError(t, <-early, ids.ErrExhausted)
	})
}

func TestForecastFollowsDemand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		perStep := rapid.Int64Range(100, 1_000_000).Draw(t, "IDs per step")
		step := time.Duration(rapid.IntRange(10, 2000).Draw(t, "ms per step")) * time.Millisecond
		want := float64(perStep) * float64(time.Minute) / float64(step)
		var d demand
		now := time.Unix(0, 0)
		d.record(now, 1, time.Minute)
		for elapsed := step; elapsed < 20*time.Second; elapsed += step {
			now = now.Add(step)
			d.record(now, perStep, time.Minute)
			if ratio := float64(d.forecast()) / want; ratio > 1.01 || ratio < 0.99 && elapsed > 5*time.Second {
				t.Fatalf("after %v the forecast is %.2f of the truth", elapsed, ratio)
			}
		}
		d.record(now.Add(time.Hour), 1, time.Minute)
		if d.forecast() > 1 {
			t.Fatalf("after an idle hour the forecast is %d", d.forecast())
		}
	})
}
