package archive

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/store"
)

// beforeMidnight is withArchive from a minute before midnight, with records only when they are needed.
func beforeMidnight(t *testing.T, test func(*testing.T, keptSite, *fullStore)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(dayIn(1).UTC()) - time.Minute)
		s := &fullStore{Store: store.NewMemory(time.Now)}
		site := newKeptSite(t, "a", s)
		must.Succeed(t, site.keeper.Enable(t.Context(), fsm.ArchiveSettings{URL: testURL, Interval: time.Hour, Headroom: time.Hour}))
		test(t, site, s)
	})
}

// dayIn returns the day that lies so many days ahead.
func dayIn(days int) ids.Date { return ids.Daily.Add(ids.DateOf(time.Now().UTC()), days) }

// createTickets creates a scoped sequence that resets daily, and keeps one past day.
func (s keptSite) createTickets(maxRange int64) {
	def := ids.DefineCounter("tickets")
	def.Reset, def.Scoped, def.KeepPeriods, def.RangeSize, def.MaxRange = ids.Daily, true, 1, 1, maxRange
	s.do(&fsm.Create{Definition: def.WithDefaults(), Floor: dayIn(-1)})
	must.Succeed(s.t, s.keeper.AwaitRecord(s.t.Context(), ""))
}

func (s keptSite) reserve(scope string, period ids.Date, count ids.Position) fsm.Result {
	return s.do(&fsm.Reserve{Name: "tickets", Series: ids.Series{Scope: scope, Period: period}, Count: count})
}

// restored returns the state with which a cluster that is restored from the archive would start.
func (s *testSite) restored() *testSite {
	state, err := Read(s.t.Context(), s.store, Request{})
	must.Succeed(s.t, err)
	var backup, first bytes.Buffer
	must.Succeed(s.t, state.Write(s.t.Context(), &backup, testURL, state.Label()))
	must.Succeed(s.t, fsm.Recover(&backup, &first, fsm.Recovery{Skip: func(fsm.Sequence) ids.Position { return 0 }, KeepArchive: true, Complete: true}))
	site := newTestSite(s.t, "restored", store.NewMemory(time.Now))
	must.Succeed(s.t, site.Restore(io.NopCloser(&first)))
	return site
}

func TestNeitherMidnightNorANewScopeWaitsForARecord(t *testing.T) {
	beforeMidnight(t, func(t *testing.T, site keptSite, s *fullStore) {
		site.createTickets(100)
		for range 2 {
			s.full.Store(true)
			for days := -1; days <= 1; days++ {
				if r := site.reserve(fmt.Sprint("since ", dayIn(0)), dayIn(days), 10); r.From != 0 || r.To != 10 {
					t.Fatalf("on %v a new series of %v got [%d, %d)", dayIn(0), dayIn(days), r.From, r.To)
				}
			}
			s.full.Store(false)
			time.Sleep(time.Minute + 2*maxLookInterval)
		}
	})
}

func TestALiftServesAllTheSeriesOfItsPeriodOnly(t *testing.T) {
	beforeMidnight(t, func(t *testing.T, site keptSite, _ *fullStore) {
		site.createTickets(100)
		far := dayIn(40)
		if r := site.reserve("north", far, 1); r.To != 0 {
			t.Fatalf("a period without a ceiling gave [%d, %d)", r.From, r.To)
		}
		// The leader proposes nothing past a ceiling, so the period that it waits for may have no record.
		for _, period := range []ids.Date{far, dayIn(41)} {
			<-site.keeper.Lift("tickets", period, 5000).Done()
			if ceiling := site.keeper.Ceiling("tickets", period); ceiling < 5000 {
				t.Errorf("after its lift, the ceiling of %v is %d", period, ceiling)
			}
		}
		if r, today := site.reserve("south", far, 5000), site.keeper.Ceiling("tickets", dayIn(0)); r.To != 5000 || today > 200 {
			t.Errorf("after the lift a series got [%d, %d), and today's ceiling is %d", r.From, r.To, today)
		}
	})
}

func TestABusySeriesKeepsAheadOfItsCeiling(t *testing.T) {
	beforeMidnight(t, func(t *testing.T, site keptSite, _ *fullStore) {
		site.createTickets(100)
		synctest.Wait()
		before := site.Archive().Stored.Number
		for second := range 300 {
			if r := site.reserve("north", dayIn(0), 50); r.To-r.From < 50 {
				t.Fatalf("the series reached its ceiling after %d seconds", second)
			}
			time.Sleep(time.Second)
		}
		if records, health := site.Archive().Stored.Number-before, site.keeper.Health(); records > 15 || health.Tightest != "tickets" {
			t.Errorf("it took %d records, and the health is %+v", records, health)
		}
	})
}

func TestARestoreLiesPastEverySeries(t *testing.T) {
	for seed := range uint64(5) {
		beforeMidnight(t, func(t *testing.T, site keptSite, s *fullStore) {
			random, issued := rand.New(rand.NewPCG(seed, 0)), map[ids.Series]ids.Position{}
			site.createTickets(10)
			for step := range 100 {
				if step == 30+15*int(seed) {
					s.full.Store(true) // no record knows of the rest
				}
				r := site.reserve(fmt.Sprint(random.IntN(step/10+1)), dayIn(random.IntN(4)-1), ids.Position(random.IntN(20)))
				if r.To > r.From {
					issued[r.Series] = r.To
				}
				time.Sleep(time.Second)
			}
			if len(issued) < 10 {
				t.Fatalf("seed %d: only %v were issued", seed, issued)
			}
			restored := site.restored()
			for id, end := range issued {
				if _, series, err := restored.Series("tickets", id); err != nil || series.Mark < end {
					t.Errorf("seed %d: %v goes on from %d, %v, and had come to %d", seed, id, series.Mark, err, end)
				}
			}
		})
	}
}
