package sim

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	year    = 365 * 24 * time.Hour
	horizon = time.Second
	// clockWait is enough for every node to hear of a change to a clock.
	clockWait = 2 * time.Second
)

// createSnowflake creates the sequence "snowflake". Virtual time begins before the epochs of the named layouts.
func (sim *simulation) createSnowflake(nodes []*node, adjust ...func(*ids.Definition)) ids.Layout {
	layout, err := ids.NewLayout("twitter", 0, time.Unix(0, 0))
	must.Succeed(sim, err)
	def := ids.DefineSnowflake("snowflake", layout)
	def.Snowflake.Horizon = horizon
	for _, change := range adjust {
		change(&def)
	}
	must.Succeed(sim, sim.client(observer, nodes...).Ensure(sim.Context(), def))
	return layout
}

func (sim *simulation) wantNear(what string, got, want, margin time.Duration) {
	sim.Helper()
	if (got - want).Abs() > margin {
		sim.Errorf("%s is %v, want %v", what, got, want)
	}
}

// mintOffset returns how far ahead of true time an ID from n lies.
func (sim *simulation) mintOffset(n *node, layout ids.Layout) time.Duration {
	sim.Helper()
	next, err := n.stub().Next(sim.Context(), &idraftv1.NextRequest{Sequence: "snowflake"})
	must.Succeed(sim, err)
	parts, err := layout.Decode(next.GetIds()[0])
	must.Succeed(sim, err)
	return time.Until(layout.Time(parts.Tick))
}

func TestOneWildClockMovesNoTimestamp(t *testing.T) {
	const margin = 10 * time.Millisecond
	t.Parallel()
	for role, wild := range map[string]int{"leader": 0, "follower": 1} {
		for direction, skew := range map[string]time.Duration{"ahead": year, "behind": -year} {
			t.Run(role+" "+direction, func(t *testing.T) {
				simulate(t, func(sim *simulation) {
					nodes := sim.form(3)
					layout := sim.createSnowflake(nodes)
					offsets := make([]time.Duration, len(nodes))
					offsets[wild] = skew
					// The correct clocks move by an hour too, so that the test fails if
					// cluster time is stale.
					for i, n := range nodes {
						n.clock.Set(clock.Skew{Offset: time.Hour + offsets[i]})
					}
					time.Sleep(clockWait)

					for i, n := range nodes {
						if got := n.metric("idraft_clock_offset_seconds"); !(math.Abs(got-offsets[i].Seconds()) < margin.Seconds()) {
							sim.Errorf("the metric of %s shows an offset of %v s, want %v", n.name, got, offsets[i])
						}
						status, err := n.clusterStatus(nil)
						must.Succeed(sim, err)
						sim.wantNear("the offset in Status", status.GetMembers()[i].GetClockOffset().AsDuration(), offsets[i], margin)
						sim.wantNear("the offset of an ID", sim.mintOffset(n, layout), time.Hour, margin)
						leased, err := n.stub().AcquireLease(sim.Context(), &idraftv1.AcquireLeaseRequest{Sequence: "snowflake", Holder: "test"})
						must.Succeed(sim, err)
						sim.wantNear("the end of a lease", time.Until(layout.Time(leased.GetLease().AsLease().Until)), time.Hour+horizon, margin)
					}
				})
			})
		}
	}
}

func TestNodesMintAgainAfterAWildMajority(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		layout := sim.createSnowflake(nodes)
		for _, skew := range []time.Duration{0, year, 0} {
			each(nodes, func(n *node) { n.clock.Set(clock.Skew{Offset: skew}) })
			time.Sleep(clockWait)
			sim.wantNear("the offset of an ID", sim.mintOffset(nodes[0], layout), skew, horizon)
		}
	})
}

func TestTwoHoldersOfOneNameNeverShareALease(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		sim.createSnowflake(nodes, func(def *ids.Definition) { def.Snowflake.LastWorker = 0 })
		stub := nodes[0].stub()
		acquire := func(request int) *idraftv1.Lease {
			reply, err := stub.AcquireLease(sim.Context(), &idraftv1.AcquireLeaseRequest{Sequence: "snowflake", Holder: "host pid 1", RequestId: fmt.Sprint(request)})
			must.Succeed(sim, err)
			return reply.GetLease()
		}
		// The first holder sleeps past its lease, and the second gets the one worker.
		first := acquire(1)
		time.Sleep(3 * horizon)
		acquire(2)
		_, err := stub.RenewLease(sim.Context(), &idraftv1.RenewLeaseRequest{Sequence: "snowflake", Worker: first.GetWorker(), LeaseId: first.AsLease().ID})
		sim.wantError(err, ids.ErrConflict)
	})
}
