package client

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// fakeLeases is the lease state of a fake cluster. Each new lease gets a lower
// worker than the last, so IDs rise across leases only if their ticks do.
type fakeLeases struct {
	layout ids.Layout
	length time.Duration
	// skew is how far cluster time is from this machine's.
	skew                             time.Duration
	acquireErr, renewErr, releaseErr error
	corrupt                          func(*idraftv1.Lease)

	granted  []ids.Lease
	acquires []*idraftv1.AcquireLeaseRequest
	renewals int
	minted   []int64
	releases []*idraftv1.ReleaseLeaseRequest
}

// startSnowflake starts a node that serves the Snowflake sequence "flakes". Its
// leases last a whole horizon.
func startSnowflake(t testing.TB, fields string, edit func(*ids.SnowflakeSettings)) *fakeNode {
	t.Helper()
	// Virtual time begins in 2000, before the epochs of the presets.
	layout, err := ids.NewLayout(fields, 0, time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC))
	must.Succeed(t, err)
	c := newFakeCluster()
	c.define("flakes", func(d *ids.Definition) {
		*d = ids.DefineSnowflake(d.Name, layout)
		if edit != nil {
			edit(&d.Snowflake)
		}
		c.leases = fakeLeases{layout: layout, length: d.Snowflake.Horizon}
	})
	return c.start(t)
}

func (n *fakeNode) withLeases(edit func(*fakeLeases)) {
	n.cluster.locked(func() { edit(&n.cluster.leases) })
}

func (n *fakeNode) leaseState() (state fakeLeases) {
	n.withLeases(func(l *fakeLeases) { state = *l })
	return state
}

func (l *fakeLeases) extend(lease ids.Lease) *idraftv1.Lease {
	lease.Now = time.Now().Add(l.skew)
	lease.Until = l.layout.TickAt(lease.Now.Add(l.length))
	x := idraftv1.NewLease(lease)
	if l.corrupt != nil {
		l.corrupt(x)
	}
	return x
}

func (n *fakeNode) AcquireLease(_ context.Context, r *idraftv1.AcquireLeaseRequest) (reply *idraftv1.AcquireLeaseResponse, err error) {
	n.withLeases(func(l *fakeLeases) {
		l.acquires = append(l.acquires, r)
		if err = l.acquireErr; err == nil {
			i := len(l.granted)
			lease := ids.Lease{ID: strconv.Itoa(i), Worker: l.layout.Workers() - 1 - ids.Worker(i), From: l.layout.TickAt(time.Now().Add(l.skew))}
			l.granted = append(l.granted, lease)
			reply = &idraftv1.AcquireLeaseResponse{Lease: l.extend(lease)}
		}
	})
	return reply, err
}

func (n *fakeNode) RenewLease(_ context.Context, r *idraftv1.RenewLeaseRequest) (reply *idraftv1.RenewLeaseResponse, err error) {
	n.withLeases(func(l *fakeLeases) {
		l.renewals++
		if err = l.renewErr; err == nil {
			i := slices.IndexFunc(l.granted, func(lease ids.Lease) bool { return lease.ID == r.GetLeaseId() })
			reply = &idraftv1.RenewLeaseResponse{Lease: l.extend(l.granted[i])}
		}
	})
	return reply, err
}

func (n *fakeNode) ReleaseLease(_ context.Context, r *idraftv1.ReleaseLeaseRequest) (_ *idraftv1.ReleaseLeaseResponse, err error) {
	n.withLeases(func(l *fakeLeases) { l.releases, err = append(l.releases, r), l.releaseErr })
	return &idraftv1.ReleaseLeaseResponse{}, err
}

// Next mints zeros, and notes how many were asked for.
func (n *fakeNode) Next(_ context.Context, r *idraftv1.NextRequest) (*idraftv1.NextResponse, error) {
	n.withLeases(func(l *fakeLeases) { l.minted = append(l.minted, r.GetCount()) })
	return &idraftv1.NextResponse{Ids: make([]int64, r.GetCount())}, nil
}

func shortHorizon(s *ids.SnowflakeSettings) { s.Horizon = time.Second }

func TestMintingOutlastsFailedRenewalsUntilTheLeaseEnds(t *testing.T) {
	for _, reason := range []ids.Reason{ids.ErrUnavailable, ids.ErrNotFound, ids.ErrExhausted} {
		runVirtual(t, string(reason), func(t *testing.T) {
			n := startSnowflake(t, "twitter", shortHorizon)
			n.withLeases(func(l *fakeLeases) { l.renewErr = refuse(reason, "not now") })
			s := connect(t, Config{Timeout: time.Second}, n).Sequence("flakes")
			began := time.Now()
			next(t, s)
			var err error
			must.Eventually(t, "the lease to end", must.Hold(func() bool { err = nextError(t.Context(), s); return err != nil }))
			wantError(t, err, reason)
			equal(t, "the lease was used up", time.Since(began) > 900*time.Millisecond, true)
			equal(t, "renewals were paced", n.leaseState().renewals < 100, true)
			n.withLeases(func(l *fakeLeases) { l.renewErr = nil })
			next(t, s)
		})
	}
}

func TestLostLeaseIsReplacedAndThenReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startSnowflake(t, "twitter", shortHorizon)
		n.withLeases(func(l *fakeLeases) { l.renewErr = refuse(ids.ErrConflict, "lost") })
		s := connect(t, Config{}, n).Sequence("flakes")
		last := next(t, s)
		old := decode(t, n, last)
		must.Eventually(t, "the worker to change", must.Hold(func() bool {
			id := next(t, s)
			equal(t, "IDs rise", id > last, true)
			last = id
			parts := decode(t, n, id)
			if parts.Worker == old.Worker {
				old = parts
			}
			return parts.Worker != old.Worker
		}))
		must.Eventually(t, "a release", must.Hold(func() bool { return len(n.leaseState().releases) > 0 }))
		l := n.leaseState()
		equal(t, "released worker", ids.Worker(l.releases[0].GetWorker()), old.Worker)
		equal(t, "last tick", ids.Tick(l.releases[0].GetLastTick()), old.Tick)
		equal(t, "request ID reused", l.acquires[0].GetRequestId() == l.acquires[1].GetRequestId(), false)
	})
}

func TestFailedAcquisitionIsRetriedByTheNextCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startSnowflake(t, "twitter", nil)
		s := connect(t, Config{Timeout: 500 * time.Millisecond}, n).Sequence("flakes")
		for _, reason := range []ids.Reason{ids.ErrLimit, ids.ErrUnavailable} {
			n.withLeases(func(l *fakeLeases) { l.acquireErr = refuse(reason, "not now") })
			wantError(t, nextError(t.Context(), s), reason)
		}
		n.withLeases(func(l *fakeLeases) { l.acquireErr = nil })
		next(t, s)
		asked := n.leaseState().acquires
		equal(t, "request ID after an unknown outcome", asked[len(asked)-1].GetRequestId(), asked[1].GetRequestId())
	})
}

func TestIdleGeneratorReleasesItsLeaseAndItsIDsStillRise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startSnowflake(t, "twitter", shortHorizon)
		c := connect(t, Config{}, n)
		c.handles.close()
		first := next(t, c.Sequence("flakes"))
		must.Eventually(t, "a release", must.Hold(func() bool { return len(n.leaseState().releases) == 1 }))
		runtime.GC()

		n.withLeases(func(l *fakeLeases) { l.skew = -time.Hour })
		for range 2 {
			wantError(t, nextError(t.Context(), c.Sequence("flakes")), ids.ErrClock)
		}
		n.withLeases(func(l *fakeLeases) { l.skew = 0 })
		equal(t, "IDs rise", next(t, c.Sequence("flakes")) > first, true)
	})
}

func TestLeaseOutsideTheLayoutIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, corrupt := range []func(*idraftv1.Lease){
			func(l *idraftv1.Lease) { l.Id = "" },
			func(l *idraftv1.Lease) { l.ClusterTime = nil },
			func(l *idraftv1.Lease) { l.Worker = -1 },
			func(l *idraftv1.Lease) { l.Worker = 1024 },
			func(l *idraftv1.Lease) { l.FromTick = -1 },
			func(l *idraftv1.Lease) { l.UntilTick = 1<<41 + 1 },
		} {
			n := startSnowflake(t, "twitter", nil)
			n.withLeases(func(l *fakeLeases) { l.corrupt = corrupt })
			wantErrorText(t, nextError(t.Context(), connect(t, Config{}, n).Sequence("flakes")), "bad reply")
		}
	})
}

func TestHolderTextIsValidForAnyHostName(t *testing.T) {
	must.Succeed(t, ids.CheckKey(holderText(strings.Repeat("é\n\xff", 300), 1<<31-1)))
}
