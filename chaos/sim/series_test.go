package sim

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// With every clock ten years ahead, a period closes only with each half day of uptime. Neither
// the jump nor new leaders hurry that, so today outlasts a day and a half.
func TestAWildClockCannotCloseToday(t *testing.T) {
	simulate(t, func(sim *simulation) {
		var halfDays atomic.Int64
		nodes := sim.form(3, func(n *node) {
			n.config.UptimeClock = func() time.Time { return time.Now().Add(time.Duration(halfDays.Load()) * clock.Day / 2) }
		})
		def := ids.DefineCounter("tickets")
		def.Mode, def.Reset = ids.Gapless, ids.Daily
		def = def.WithDefaults()
		c, today := sim.client(application, nodes...), ids.DateOf(time.Now().UTC())
		must.Succeed(sim, c.Ensure(sim.Context(), def))
		wantIssued := func(date, period ids.Date, number int64) {
			sim.Helper()
			issued, err := c.Sequence(def.Name).On(date).Issue(sim.Context(), client.Request{})
			if must.Succeed(sim, err); issued.Period != period || issued.Numbers[0] != number {
				sim.Fatalf("got %+v, want number %d of %v", issued, number, period)
			}
		}
		wantIssued(0, today, 1)

		const tenYears = 3650
		each(nodes, func(n *node) { n.clock.Set(clock.Skew{Offset: tenYears * clock.Day}) })
		for closed := range def.KeepPeriods + 1 {
			halfDays.Store(int64(closed))
			time.Sleep(3 * time.Second)
			sim.leader().restart()
			time.Sleep(3 * time.Second)
			reply, err := sim.leader().admin().GetSequence(sim.Context(), &idraftv1.GetSequenceRequest{Name: def.Name})
			must.Succeed(sim, err)
			if got, want := reply.GetSequence().GetOldestPeriod(), ids.Daily.Add(today, closed-def.KeepPeriods); got != want.String() {
				sim.Fatalf("after %d half days the oldest open period is %s, want %v", closed, got, want)
			}
			wantIssued(0, ids.Daily.Add(today, tenYears), int64(1+closed))
			wantIssued(today, today, int64(2+closed))
		}

		each(nodes, func(n *node) { n.clock.Set(clock.Skew{}) })
		time.Sleep(3 * time.Second)
		wantIssued(0, today, int64(3+def.KeepPeriods))
		_, err := c.Sequence(def.Name).On(ids.Daily.Add(today, -1)).Next(sim.Context())
		sim.wantError(err, ids.ErrConflict, "closed for good")
	})
}
