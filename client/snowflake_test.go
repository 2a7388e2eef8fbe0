package client

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func decode(t testing.TB, n *fakeNode, id int64) ids.Parts {
	t.Helper()
	parts, err := n.leaseState().layout.Decode(id)
	must.Succeed(t, err)
	return parts
}

func TestCallersShareALeaseWhichCloseReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startSnowflake(t, "twitter", nil)
		c := connect(t, Config{}, n)
		s := c.Sequence("flakes")
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() {
				if _, err := s.NextN(t.Context(), 5000); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		equal(t, "allocations", testing.AllocsPerRun(1000, func() { _, _ = s.Next(t.Context()) }), 0)
		last := decode(t, n, next(t, s))
		must.Succeed(t, c.Close())
		wantError(t, nextError(t.Context(), s), ErrClosed)
		equal(t, "acquisitions", len(n.leaseState().acquires), 1)
		equal(t, "last tick", ids.Tick(n.leaseState().releases[0].GetLastTick()), last.Tick)
	})
}

func TestCloseIsBoundedInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startSnowflake(t, "twitter", nil)
		c := connect(t, Config{Timeout: time.Hour}, n)
		next(t, c.Sequence("flakes"))
		n.withLeases(func(l *fakeLeases) { l.releaseErr = refuse(ids.ErrUnavailable, "no leader") })
		began := time.Now()
		must.Succeed(t, c.Close())
		equal(t, "closed in time", time.Since(began) < 5*releaseTimeout, true)
	})
}

func TestLocalClockSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startSnowflake(t, "twitter", func(s *ids.SnowflakeSettings) { s.ClockPolicy, s.MaxWait = ids.ClockWait, time.Minute })
		var step atomic.Int64
		now := func() time.Time { return time.Now().Add(time.Duration(step.Load())) }
		s := connect(t, Config{Now: now, Timeout: 500 * time.Millisecond}, n).Sequence("flakes")
		next(t, s)
		step.Add(int64(time.Hour))
		next(t, s)
		equal(t, "renewals after a step out of the lease", n.leaseState().renewals, 1)

		step.Add(int64(5 * time.Minute))
		next(t, s)
		step.Add(int64(-30 * time.Second))
		wantError(t, nextError(t.Context(), s), ids.ErrUnavailable, context.DeadlineExceeded)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		wantError(t, nextError(ctx, s), context.Canceled)
		step.Add(int64(-time.Minute))
		wantError(t, nextError(t.Context(), s), ids.ErrClock)
	})
}

func TestANodeIsAskedForNoMoreThanItCanMintInOneAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for layout, want := range map[string][]int64{
			"twitter":   {32768, 7232},
			"sonyflake": {6400, 6400, 6400, 6400, 6400, 6400, 1600}, // 25,600 a second
		} {
			n := startSnowflake(t, layout, nil)
			_, err := connect(t, Config{Unbuffered: true}, n).Sequence("flakes").NextN(t.Context(), 40_000)
			must.Succeed(t, err)
			if got := n.leaseState().minted; !slices.Equal(got, want) {
				t.Errorf("%s: calls for %v, want %v", layout, got, want)
			}
		}
	})
}
