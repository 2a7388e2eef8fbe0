package client

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func shortHorizon(s *ids.SnowflakeSettings) { s.Horizon = time.Second }

func decode(t testing.TB, n *fakeNode, id int64) ids.Parts {
	t.Helper()
	parts, err := n.leased().layout.Decode(id)
	check(t, err)
	return parts
}

func TestCallersShareALeaseWhichCloseReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startFlakes(t, "twitter", nil)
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
		check(t, c.Close())
		wantError(t, nextError(t.Context(), s), ErrClosed)
		equal(t, "acquisitions", len(n.leased().acquires), 1)
		equal(t, "last tick", ids.Tick(n.leased().releases[0].GetLastTick()), last.Tick)
	})
}

func TestCloseIsBoundedInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startFlakes(t, "twitter", nil)
		c := connect(t, Config{Timeout: time.Hour}, n)
		next(t, c.Sequence("flakes"))
		n.lease(func(l *fakeLeases) { l.releaseErr = refuse(ids.ErrUnavailable, "no leader") })
		began := time.Now()
		check(t, c.Close())
		equal(t, "closed in time", time.Since(began) < 5*releaseTimeout, true)
	})
}

func TestMintingOutlastsFailedRenewalsUntilTheLeaseEnds(t *testing.T) {
	for _, reason := range []ids.Reason{ids.ErrUnavailable, ids.ErrNotFound, ids.ErrExhausted} {
		runVirtual(t, string(reason), func(t *testing.T) {
			n := startFlakes(t, "twitter", shortHorizon)
			n.lease(func(l *fakeLeases) { l.renewErr = refuse(reason, "not now") })
			s := connect(t, Config{Timeout: time.Second}, n).Sequence("flakes")
			began := time.Now()
			next(t, s)
			var err error
			until(t, "the lease ends", func() bool { err = nextError(t.Context(), s); return err != nil })
			wantError(t, err, reason)
			equal(t, "the lease was used up", time.Since(began) > 900*time.Millisecond, true)
			equal(t, "renewals were paced", n.leased().renewals < 100, true)
			n.lease(func(l *fakeLeases) { l.renewErr = nil })
			next(t, s)
		})
	}
}

func TestLostLeaseIsReplacedAndThenReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startFlakes(t, "twitter", shortHorizon)
		n.lease(func(l *fakeLeases) { l.renewErr = refuse(ids.ErrConflict, "lost") })
		s := connect(t, Config{}, n).Sequence("flakes")
		last := next(t, s)
		old := decode(t, n, last)
		until(t, "the worker changes", func() bool {
			id := next(t, s)
			equal(t, "IDs rise", id > last, true)
			last = id
			parts := decode(t, n, id)
			if parts.Worker == old.Worker {
				old = parts
			}
			return parts.Worker != old.Worker
		})
		until(t, "a release", func() bool { return len(n.leased().releases) > 0 })
		l := n.leased()
		equal(t, "released worker", ids.Worker(l.releases[0].GetWorker()), old.Worker)
		equal(t, "last tick", ids.Tick(l.releases[0].GetLastTick()), old.Tick)
		equal(t, "request ID reused", l.acquires[0].GetRequestId() == l.acquires[1].GetRequestId(), false)
	})
}

func TestAcquisitionFailuresAreNotSticky(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startFlakes(t, "twitter", nil)
		s := connect(t, Config{Timeout: 500 * time.Millisecond}, n).Sequence("flakes")
		for _, reason := range []ids.Reason{ids.ErrLimit, ids.ErrUnavailable} {
			n.lease(func(l *fakeLeases) { l.acquireErr = refuse(reason, "not now") })
			wantError(t, nextError(t.Context(), s), reason)
		}
		n.lease(func(l *fakeLeases) { l.acquireErr = nil })
		next(t, s)
		asked := n.leased().acquires
		equal(t, "request ID after an unknown outcome", asked[len(asked)-1].GetRequestId(), asked[1].GetRequestId())
	})
}

func TestIdleGeneratorReleasesAndRemembersItsIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startFlakes(t, "twitter", shortHorizon)
		c := connect(t, Config{}, n)
		c.handles.release()
		first := next(t, c.Sequence("flakes"))
		until(t, "a release", func() bool { return len(n.leased().releases) == 1 })
		runtime.GC()

		n.lease(func(l *fakeLeases) { l.skew = -time.Hour })
		for range 2 {
			wantError(t, nextError(t.Context(), c.Sequence("flakes")), ids.ErrClock)
		}
		n.lease(func(l *fakeLeases) { l.skew = 0 })
		equal(t, "IDs rise", next(t, c.Sequence("flakes")) > first, true)
	})
}

func TestLocalClockSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startFlakes(t, "twitter", func(s *ids.SnowflakeSettings) { s.ClockPolicy, s.MaxWait = ids.ClockWait, time.Minute })
		var step atomic.Int64
		now := func() time.Time { return time.Now().Add(time.Duration(step.Load())) }
		s := connect(t, Config{Now: now, Timeout: 500 * time.Millisecond}, n).Sequence("flakes")
		next(t, s)
		step.Add(int64(time.Hour))
		next(t, s)
		equal(t, "renewals after a step out of the lease", n.leased().renewals, 1)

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

func TestLeaseOutsideTheLayoutIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, spoil := range []func(*idraftv1.Lease){
			func(l *idraftv1.Lease) { l.Id = "" },
			func(l *idraftv1.Lease) { l.ClusterTime = nil },
			func(l *idraftv1.Lease) { l.Worker = -1 },
			func(l *idraftv1.Lease) { l.Worker = 1024 },
			func(l *idraftv1.Lease) { l.FromTick = -1 },
			func(l *idraftv1.Lease) { l.UntilTick = 1<<41 + 1 },
		} {
			n := startFlakes(t, "twitter", nil)
			n.lease(func(l *fakeLeases) { l.spoil = spoil })
			if err := nextError(t.Context(), connect(t, Config{}, n).Sequence("flakes")); err == nil || !strings.Contains(err.Error(), "bad reply") {
				t.Errorf("got %v, want a bad reply", err)
			}
		}
	})
}

func TestHolderTextIsAdmissible(t *testing.T) {
	check(t, ids.CheckKey(holderText(strings.Repeat("é\n\xff", 300), 1<<31-1)))
}
