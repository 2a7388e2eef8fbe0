package client

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestConcurrentCallersOfANewHandleGetRisingUniqueIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		cluster.define("tiny", func(d *ids.Definition) { d.RangeSize = 1 })
		n := cluster.start(t)
		c := connect(t, Config{}, n)
		got := make([][]int64, 1000)
		var callers sync.WaitGroup
		for i := range got {
			callers.Go(func() {
				for round := range 30 {
					some, err := make([]int64, 1), error(nil)
					if s := c.Sequence("tiny"); round%10 == 9 {
						some, err = s.NextN(t.Context(), 1+i%50)
					} else {
						some[0], err = s.Next(t.Context())
					}
					if err != nil {
						t.Error(err)
					}
					got[i] = append(got[i], some...)
				}
			})
		}
		callers.Wait()
		for _, own := range got {
			equal(t, "one caller's IDs rise", slices.IsSorted(own), true)
		}
		all := slices.Concat(got...)
		slices.Sort(all)
		for i, id := range all {
			equal(t, "ID", id, int64(i+1))
		}
		equal(t, "describes", n.described(), 1)
	})
}

func TestBufferOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		n := cluster.start(t)
		s := connect(t, Config{}, n).Sequence("unique")
		next(t, s)
		n.failAlways(refuse(ids.ErrUnavailable, "no leader"))
		for want := int64(2); want <= 1000; want++ {
			equal(t, "ID", next(t, s), want)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		wantError(t, nextError(ctx, s), ids.ErrUnavailable, context.DeadlineExceeded)

		n.setScript(nil)
		awaitRefills(s)
		equal(t, "refilled with no caller waiting", cluster.mark("unique") > 1000, true)
		equal(t, "ID", next(t, s), 1001)
	})
}

func TestBufferedNextDoesNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		cluster.define("wide", func(d *ids.Definition) { d.RangeSize = 1_000_000 })
		s, ctx := connect(t, Config{}, cluster.start(t)).Sequence("wide"), t.Context()
		next(t, s)
		equal(t, "allocations", testing.AllocsPerRun(10_000, func() { _, _ = s.Next(ctx) }), 0)
	})
}

// Next loads the open block and then claims an ID, with no lock. In between,
// NextN may seal that block and hand out the rest of it.
func TestSealedBlockGivesNoMoreIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := connect(t, Config{}, newFakeCluster().start(t)).Sequence("unique")
		next(t, s)
		loaded := s.buffer.open.Load()
		listed, err := s.NextN(t.Context(), int(loaded.Count)+1)
		must.Succeed(t, err)
		equal(t, "first ID listed", listed[0], loaded.First)

		var late [1]int64
		if loaded.take(late[:]) {
			t.Fatalf("the sealed block gave ID %d, which NextN has returned", late[0])
		}
	})
}

func TestDiscardBelow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		cluster.define("odd", func(d *ids.Definition) { d.Increment, d.RangeSize = 2, 100 })
		s := connect(t, Config{}, cluster.start(t)).Sequence("odd")
		equal(t, "first ID", next(t, s), 1)
		for _, step := range []struct{ floor, want int64 }{
			{3, 3}, {50, 51}, {10, 53}, {-1, 55}, {61, 61},
			{1000, 1001}, // past the runway, so later refills are dropped too
		} {
			s.DiscardBelow(step.floor)
			equal(t, "ID after a discard", next(t, s), step.want)
		}
	})
}

func TestLowerDiscardDoesNotUndoAHigherOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := connect(t, Config{}, newFakeCluster().start(t)).Sequence("unique")
		next(t, s)
		s.DiscardBelow(50)
		s.DiscardBelow(10)
		equal(t, "ID", next(t, s), 50)
	})
}
