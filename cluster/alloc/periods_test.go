package alloc

import (
	"fmt"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

const day = 24 * time.Hour

func (l testLeader) wantOpen(oldest ids.Date, series int) {
	l.t.Helper()
	s, err := l.Sequence(l.t.Context(), "s")
	must.Succeed(l.t, err)
	if s.Floor() != oldest || s.SeriesCount() != series {
		l.t.Fatalf("there are %d series from %v on, want %d from %v on", s.SeriesCount(), s.Floor(), series, oldest)
	}
}

func TestTheLeaderClosesOldPeriodsWithoutARequest(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		const scopes = 3000 // more than one command drops
		l.setClock("2027-03-01T12:00:00Z")
		l.createSeries(ids.Unique, func(d *ids.Definition) { d.KeepPeriods = 1 })
		var requests []Request
		for i := range scopes {
			requests = append(requests, one(fmt.Sprint(i), 0))
		}
		l.ask(requests...)
		l.wantOpen(2027_02_28, scopes)

		l.leap(day)
		l.wantNumber(one("0", 0), 1, 2027_03_02)
		l.wantOpen(2027_03_01, scopes+1)

		// A busy series has numbers in its window, which the leader could serve without the FSM.
		for number := range int64(20) {
			l.wantNumber(one("0", 2027_03_01), number+2, 2027_03_01)
		}
		l.leap(day)
		l.wantOpen(2027_03_02, 1)
		l.wantError(one("0", 2027_03_01), ids.ErrConflict, "closed for good")

		l.update(func(d *ids.Definition) { d.KeepPeriods = 30 })
		l.setClock("2027-03-01T12:00:00Z")
		l.wantError(one("0", 2027_03_01), ids.ErrConflict, "closed for good")
		l.wantNumber(one("0", 0), 2, 2027_03_02)
	})
}

func TestKeepingMorePeriodsOpensNoLaterOne(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		l.setClock("2027-03-10T12:00:00Z")
		l.createSeries(ids.Ordered, nil)
		l.leap(day)
		l.update(func(d *ids.Definition) { d.KeepPeriods = 400 })
		l.wantError(one("x", 2027_03_13), ids.ErrInvalid, "the latest open one is 2027-03-12")

		l.update(func(d *ids.Definition) { d.KeepPeriods = 1 })
		l.setClock("2020-01-01T12:00:00Z")
		l.wantNumber(one("x", 2027_03_12), 1, 2027_03_12)
	})
}

func TestAClockThatJumpsByYearsLeavesTodayOpen(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		l.setClock("2027-03-10T00:00:00Z")
		l.createSeries(ids.Ordered, nil)
		l.wantNumber(one("x", 0), 1, 2027_03_10)

		l.setClock("2040-01-01T00:00:00Z")
		time.Sleep(time.Minute)
		l.wantOpen(2027_03_07, 1)
		for range 3 {
			l.leap(day / 2)
		}
		l.wantOpen(2027_03_10, 1)
		l.wantNumber(one("x", 2027_03_10), 2, 2027_03_10)
	})
}

func TestTheSeriesOfADeletedSequenceAreDroppedInTime(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.setClock("2027-03-01T12:00:00Z")
		keepOne := func(d *ids.Definition) { d.KeepPeriods = 1 }
		l.createSeries(ids.Ordered, keepOne)
		l.wantNumber(one("x", 0), 1, 2027_03_01)
		l.wantNumber(one("x", 2027_03_02), 1, 2027_03_02)
		_, err := l.Delete(t.Context(), fsm.Delete{Name: "s", Request: "r"})
		must.Succeed(t, err)
		l.leap(day)
		l.leap(day)

		l.setClock("2027-03-01T12:00:00Z")
		l.createSeries(ids.Ordered, keepOne)
		l.wantOpen(2027_03_02, 1)
		l.wantError(one("x", 2027_03_01), ids.ErrConflict, "closed for good")
		l.wantNumber(one("x", 2027_03_02), 2, 2027_03_02)
	})
}
