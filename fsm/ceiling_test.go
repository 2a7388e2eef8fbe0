package fsm

import (
	"math"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

// limited creates a counter from 0 whose default ceiling lies 10 above its mark.
func limited(name string) *Create {
	return createWith(name, func(d *ids.Definition) { d.Start, d.RangeSize, d.MaxRange = 0, 1, 10 })
}

// limitedTo gives such a counter, named "a", a capacity.
func limitedTo(capacity int64) *Update {
	def := limited("a").Definition
	def.Max = capacity - 1
	return &Update{Definition: def}
}

func reserveAll(name string) *Reserve { return &Reserve{Name: name, Count: math.MaxUint64} }

// Records hold sequences with no ceiling of their own, so these results can never change.
func TestDefaultHeadroomIsPinned(t *testing.T) {
	for _, test := range []struct{ left, count, want ids.Position }{
		{left: 1_000_000, want: 10}, {left: 640, want: 10}, {left: 639, want: 9}, {left: 63, want: 1}, {left: 1, want: 1}, {left: 0, want: 0},
		{left: 6400, count: 50, want: 50}, {left: 6400, count: math.MaxUint64, want: 100},
	} {
		s := Sequence{Definition: limitedTo(7 + int64(test.left)).Definition, Mark: 7}
		if got := s.Headroom(test.count); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestFirstSaveKeepsTheDefaultCeilingThatARecordHolds(t *testing.T) {
	wider := limited("a").Definition
	wider.MaxRange = 1000
	for name, commands := range map[string][]Command{
		"no save":     nil,
		"reserve":     {&Reserve{Name: "a", Count: 3}},
		"raise":       {&Raise{Name: "a", To: 8}},
		"import":      {&Import{Definition: wider, Next: 8}},
		"wider range": {&Update{Definition: wider}},
		"lower max":   {limitedTo(20)},
		"revival":     {&Delete{Name: "a"}, &Create{Definition: wider}},
	} {
		t.Run(name, func(t *testing.T) {
			a := newArchived(t, limited("a"), &Reserve{Name: "a", Count: 5})
			a.commit(commands...)
			if r := a.commit(reserveAll("a")); r.To != 15 {
				t.Errorf("the mark goes up to %d", r.To)
			}
			a.restoreFromRecords()
			a.wantSpan(reserveAll("a"), 15, 15)
		})
	}
}

func TestReserveIsCutAtTheCeiling(t *testing.T) {
	a := newArchived(t, limited("a"), &Create{Definition: ids.DefineScrambledBits("scrambled", 16)})
	want := func(name string, count, to ids.Position) {
		t.Helper()
		if r := a.commit(&Reserve{Name: name, Count: count}); r.To != to {
			t.Errorf("%d of %q: up to %d, want %d", count, name, r.To, to)
		}
	}
	want("a", 6, 6)
	want("a", 5, 10)
	want("a", 1, 10)
	a.commit(limitedTo(12), &LiftCeiling{Name: "a", To: 100})
	a.store()
	want("a", 5, 12) // the max is in the way, and no record would help
	scrambled, err := a.Sequence("scrambled")
	a.check(err)
	want("scrambled", math.MaxUint64, scrambled.Capacity()/64)
}

func TestLiftWaitsForARecordThatIsPlannedAfterIt(t *testing.T) {
	a := newArchived(t, limited("early"), limited("late"))
	a.commit(&LiftCeiling{Name: "early", To: 20})
	a.plan()
	a.create()
	a.commit(&LiftCeiling{Name: "late", To: 20})
	a.wantSpan(reserveAll("early"), 0, 10)
	a.confirm()
	a.wantSpan(reserveAll("early"), 10, 20)
	a.wantSpan(reserveAll("late"), 0, 10)
	a.commit(&LiftCeiling{Name: "late", To: 15}) // it never falls
	a.store()
	a.wantSpan(reserveAll("late"), 10, 20)
}

func TestCeilingAboveALoweredMaxOutlivesEveryRecovery(t *testing.T) {
	for name, recoverState := range map[string]func(*archived){
		"restore":       (*archived).restoreFromRecords,
		"resume":        func(a *archived) { a.resume() },
		"restore twice": func(a *archived) { a.restoreFromRecords(); a.store(); a.restoreFromRecords() },
		"resume with a member that has no ceiling": func(a *archived) {
			knowing := a.clone()
			a.now += 1000
			a.commit(&DetachArchive{ID: "id"}, limitedTo(15), enableArchive())
			a.resume(knowing)
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := newArchived(t, limited("a"))
			a.commit(&LiftCeiling{Name: "a", To: 100}, limitedTo(20))
			a.store()
			// The old cluster may raise its max again, and issue up to 100 with no further record.
			old := a.clone()
			old.commit(limitedTo(1000))
			old.wantSpan(reserveAll("a"), 0, 100)

			recoverState(a)
			a.commit(limitedTo(50), limitedTo(1000), &LiftCeiling{Name: "a", To: 110})
			a.store()
			a.wantSpan(reserveAll("a"), 100, 110)
		})
	}
}

func TestMarkThatIsRaisedPastTheCeilingWaitsThere(t *testing.T) {
	for _, raise := range []Command{&Raise{Name: "a", To: 500}, &Import{Definition: limited("a").Definition, Next: 500}} {
		a := newArchived(t, limited("a"))
		a.commit(raise)
		a.store()
		a.wantSpan(reserveAll("a"), 500, 500)
		a.restoreFromRecords()
		a.commit(&LiftCeiling{Name: "a", To: 520})
		a.store()
		a.wantSpan(reserveAll("a"), 500, 520)
	}
}

func TestNewSequenceIssuesNothingUntilARecordHoldsIt(t *testing.T) {
	a := newArchived(t)
	a.plan()
	a.create()
	a.commit(limited("a"), &Import{Definition: limited("imported").Definition, Next: 100}, create("books", ids.Gapless))
	a.confirm()
	a.wantSpan(reserveAll("a"), 0, 0)
	a.wantSpan(reserveAll("imported"), 100, 100)
	a.wantRefused(grant("books", "k"), ids.ErrUnavailable, "until the archive has stored a record")
	a.store()
	a.wantSpan(reserveAll("a"), 0, 10)
	a.wantSpan(reserveAll("imported"), 100, 110)
	a.wantSpan(&Grant{Name: "books", Key: "k", Count: 1000}, 0, 1000)
	a.wantRefused(&LiftCeiling{Name: "books", To: 1}, ids.ErrConflict, "has no ceiling")
}

// coveredWorld has a Snowflake sequence with four workers, and an archive.
func coveredWorld(t *testing.T) (*world, *archived) {
	w := newWorld(t, "twitter", func(s *ids.SnowflakeSettings) { s.LastWorker = 3 })
	return w, withArchive(w.machine)
}

func (w *world) cover(d time.Duration, workers ...ids.Worker) *CoverWorkers {
	return &CoverWorkers{Name: "a", Workers: workers, To: w.settings.Layout.TickAt(w.now.Time().Add(d))}
}

func TestOnlyCoveredWorkersAreLeased(t *testing.T) {
	w, a := coveredWorld(t)
	w.wantRefused(w.acquire(), ids.ErrUnavailable, "no free worker under a ceiling")
	tooShort, short, long := w.cover(shortWait, 0), w.cover(firstLease/2, 2), w.cover(time.Hour, 3)
	w.commit(tooShort, short, long)
	a.plan()
	w.wantRefused(w.acquire(), ids.ErrUnavailable, "no free worker under a ceiling")
	a.confirm()
	if lease := w.commit(w.acquire()).Lease; lease.Worker != 2 || lease.Until != short.To {
		t.Errorf("got %+v, want worker 2 up to its ceiling, %d", lease, short.To)
	}
	r := w.commit(w.acquire())
	if r.Lease.Worker != 3 || r.Lease.Until >= long.To {
		t.Errorf("got %+v, want worker 3", r.Lease)
	}
	w.wantRefused(w.acquire(), ids.ErrUnavailable, "no free worker under a ceiling")
	workers, err := w.Workers(r.Sequence)
	if want := (WorkerStatus{Number: 2, FirstUnused: short.To, Leased: true, Ceiling: short.To}); err != nil || len(workers) != 3 || workers[1] != want {
		t.Errorf("got %+v, %v, want %+v in the middle", workers, err, want)
	}
}

func TestRenewalStopsAtTheCeiling(t *testing.T) {
	w, a := coveredWorld(t)
	cover := w.cover(firstLease+5*time.Second, 0)
	w.commit(cover)
	a.store()
	lease := w.commit(w.acquire()).Lease
	if lease = w.commit(w.renew(lease)).Lease; lease.Until != cover.To {
		t.Errorf("got %+v, want it to end at %d", lease, cover.To)
	}
	w.pass(firstLease + 5*time.Second - shortWait)
	w.commit(w.cover(time.Hour, 0))
	w.wantRefused(w.renew(lease), ids.ErrConflict, "has reached its ceiling")
	a.store()
	if lease = w.commit(w.renew(lease)).Lease; lease.Until <= cover.To {
		t.Errorf("got %+v after the ceiling was lifted", lease)
	}
}

func TestRestoredClusterLeasesUncoveredWorkersAtOnceAndOthersPastTheirCeilings(t *testing.T) {
	w, a := coveredWorld(t)
	cover := w.cover(time.Hour, 0)
	w.commit(cover)
	a.store()
	old := w.commit(w.acquire()).Lease
	a.store()
	a.restoreFromRecords()
	w.commit(w.cover(2*time.Hour, 0, 1))
	w.wantRefused(w.acquire(), ids.ErrUnavailable, "no free worker under a ceiling")
	a.store()
	w.wantRefused(w.renew(old), ids.ErrConflict, "has ended")
	if lease := w.commit(w.acquire()).Lease; lease.Worker != 1 {
		t.Errorf("got %+v", lease)
	}
	w.pass(time.Hour)
	if lease := w.commit(w.acquire()).Lease; lease.Worker != 0 || lease.From != cover.To {
		t.Errorf("got %+v, want worker 0 from %d", lease, cover.To)
	}
}
