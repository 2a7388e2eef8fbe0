package client

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// fakeLeases gives each new lease a lower worker, so that only time can make IDs rise.
type fakeLeases struct {
	layout ids.Layout
	length time.Duration
	// skew is how far cluster time is from this machine's.
	skew                             time.Duration
	acquireErr, renewErr, releaseErr error
	spoil                            func(*idraftv1.Lease)

	granted  []ids.Lease
	acquires []*idraftv1.AcquireLeaseRequest
	renewals int
	minted   []int64
	releases []*idraftv1.ReleaseLeaseRequest
}

// startFlakes serves the Snowflake sequence "flakes", whose leases last its horizon.
func startFlakes(t testing.TB, fields string, edit func(*ids.SnowflakeSettings)) *fakeNode {
	t.Helper()
	// Virtual time begins in 2000, before the epochs of the presets.
	layout, err := ids.NewLayout(fields, 0, time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC))
	check(t, err)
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

func (n *fakeNode) lease(edit func(*fakeLeases)) {
	n.cluster.change(func() { edit(&n.cluster.leases) })
}

func (n *fakeNode) leased() (state fakeLeases) {
	n.lease(func(l *fakeLeases) { state = *l })
	return state
}

func (l *fakeLeases) extend(lease ids.Lease) *idraftv1.Lease {
	lease.Now = time.Now().Add(l.skew)
	lease.Until = l.layout.TickAt(lease.Now.Add(l.length))
	x := idraftv1.NewLease(lease)
	if l.spoil != nil {
		l.spoil(x)
	}
	return x
}

func (n *fakeNode) AcquireLease(_ context.Context, r *idraftv1.AcquireLeaseRequest) (reply *idraftv1.AcquireLeaseResponse, err error) {
	n.lease(func(l *fakeLeases) {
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
	n.lease(func(l *fakeLeases) {
		l.renewals++
		if err = l.renewErr; err == nil {
			i := slices.IndexFunc(l.granted, func(lease ids.Lease) bool { return lease.ID == r.GetLeaseId() })
			reply = &idraftv1.RenewLeaseResponse{Lease: l.extend(l.granted[i])}
		}
	})
	return reply, err
}

func (n *fakeNode) ReleaseLease(_ context.Context, r *idraftv1.ReleaseLeaseRequest) (_ *idraftv1.ReleaseLeaseResponse, err error) {
	n.lease(func(l *fakeLeases) { l.releases, err = append(l.releases, r), l.releaseErr })
	return &idraftv1.ReleaseLeaseResponse{}, err
}

// Next mints zeros, and notes how many were asked for.
func (n *fakeNode) Next(_ context.Context, r *idraftv1.NextRequest) (*idraftv1.NextResponse, error) {
	n.lease(func(l *fakeLeases) { l.minted = append(l.minted, r.GetCount()) })
	return &idraftv1.NextResponse{Ids: make([]int64, r.GetCount())}, nil
}
