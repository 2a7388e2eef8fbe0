package client_test

import (
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const day = 24 * time.Hour

var (
	daily   = define("daily", func(d *ids.Definition) { d.Reset, d.TextFormat = ids.Daily, "{yyyy}{mm}{dd}{n:6}" })
	bare    = define("bare", func(d *ids.Definition) { d.Reset = ids.Daily })
	tenants = define("tenants", func(d *ids.Definition) { d.Scoped = true })
)

// Each way of asking has its own path to the buffer, so each gets a runway of its own here.
func TestRunwayIsDroppedAtMidnight(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		for name, period := range map[string]func(*client.Sequence) (string, error){
			"Next":     func(s *client.Sequence) (string, error) { id, err := s.Next(t.Context()); return fmt.Sprint(id), err },
			"NextText": func(s *client.Sequence) (string, error) { return s.NextText(t.Context()) },
			"NextN": func(s *client.Sequence) (string, error) {
				some, err := s.NextN(t.Context(), 2)
				return fmt.Sprint(some)[1:], err
			},
		} {
			c, _ := cluster.connect(0)
			want := func(date string) {
				if got, err := period(c.Sequence("daily")); err != nil || got[:8] != date {
					t.Errorf("%s gave %s, %v on %s", name, got, err, date)
				}
			}
			want("20291231")
			time.AfterFunc(newYear.Sub(cluster.clock.now())-1, func() { want("20291231") })
			time.AfterFunc(newYear.Sub(cluster.clock.now()), func() { want("20300101") })
		}
		c, _ := cluster.connect(0)
		wantID(t, c.Sequence("bare"), 1)
		wantID(t, c.Sequence("bare"), 2)
		cluster.sleepUntil(time.Second)
		wantID(t, c.Sequence("bare"), 1)
	}, daily, bare)
}

func TestPeriodEndsInTheSequencesZone(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, own := cluster.connect(0)
		s := c.Sequence("yearly")
		wantText(t, s, "2029-1")
		cluster.sleepUntil(time.Second)
		issued, err := s.Issue(t.Context(), client.Request{})
		if err != nil || issued.Texts[0] != "2029-2" || issued.Period != 2029_01_01 || !issued.PeriodEnd.Equal(newYear.Add(5*time.Hour)) {
			t.Fatalf("got %+v, %v", issued, err)
		}
		own.step(5 * time.Hour)
		wantText(t, s, "2030-1")
	}, define("yearly", func(d *ids.Definition) { d.Reset, d.Zone, d.TextFormat = ids.Yearly, "America/New_York", "{yyyy}-{n}" }))
}

func TestMidnightDuringAnOutage(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		current, dated := c.Sequence("daily"), c.Sequence("daily").On(2029_12_31)
		wantID(t, current, 20291231_000001)
		first, err := dated.Next(t.Context())
		must.Succeed(t, err)
		cluster.sleepUntil(-time.Second)
		heal := cluster.Network.Isolate("client")
		wantID(t, current, 20291231_000002)
		wantID(t, dated, first+1)
		cluster.sleepUntil(0)
		wantRefusal(t, errorOf(current.Next(t.Context())), ids.ErrUnavailable, "")
		wantRefusal(t, errorOf(dated.Next(t.Context())), ids.ErrUnavailable, "")
		heal()
		if id, err := current.Next(t.Context()); id/1e6 != 2030_01_01 {
			t.Errorf("after the outage: %d, %v", id, err)
		}
		if id, err := dated.Next(t.Context()); id/1e6 != 2029_12_31 || id <= first+1 {
			t.Errorf("after the outage, by date: %d, %v", id, err)
		}
	}, daily)
}

func TestRefillThatArrivesAfterMidnightIsNotUsed(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		wantID(t, cluster.Client.Sequence("daily"), 20291231_000001)
		must.Succeed(t, errorOf(c.Sequence("daily").Definition(t.Context())))
		cluster.sleepUntil(-200 * time.Millisecond)
		cluster.replyDelay.Store(int64(400 * time.Millisecond))
		wantID(t, c.Sequence("daily"), 20300101_000001)
		if id, err := cluster.Client.Sequence("daily").On(2029_12_31).Next(t.Context()); id <= 20291231_000002 {
			t.Errorf("got %d, %v, so the refill was not granted before midnight", id, err)
		}
	}, daily)
}

func TestSkewedClocks(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		ahead, _ := cluster.connect(time.Hour)
		behind, _ := cluster.connect(-time.Hour)
		seen := map[int64]bool{}
		take := func(c *client.Client, n int, date int64) {
			t.Helper()
			some, err := c.Sequence("daily").NextN(t.Context(), n)
			must.Succeed(t, err)
			for _, id := range some {
				if seen[id] || id/1e6 != date {
					t.Fatalf("%d is repeated, or not of %d", id, date)
				}
				seen[id] = true
			}
		}
		take(behind, 1, 2029_12_31)
		take(ahead, 1, 2030_01_01)
		take(ahead, 3000, 2030_01_01)
		cluster.sleepUntil(time.Second)
		take(behind, 1, 2029_12_31)    // still its own day,
		take(behind, 3000, 2030_01_01) // until a refill shows that the cluster has moved on
		take(ahead, 20_000, 2030_01_01)
	}, daily)
}

func TestClockFarAheadIsRefusedAndCostsFewNumbers(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		for _, ahead := range []time.Duration{2 * day, 3650 * day} {
			c, own := cluster.connect(ahead)
			s := c.Sequence("tickets").Scope(ahead.String())
			for range 1000 {
				wantRefusal(t, errorOf(s.Next(t.Context())), ids.ErrClock, "more than a period ahead")
				time.Sleep(time.Millisecond)
			}
			own.step(-ahead)
			if id, err := s.Next(t.Context()); err != nil || id > 40 {
				t.Errorf("with the clock set right: %d, %v", id, err)
			}
		}
	}, define("tickets", func(d *ids.Definition) { d.Reset, d.Scoped = ids.Daily, true }))
}

// The positions of one period say nothing of another, in whatever order the cluster visits them.
func TestClusterClockThatJumpsRaisesNoAlarm(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		s, last := cluster.Client.Sequence("bare"), map[ids.Date]int64{}
		for _, jump := range []time.Duration{0, day, 400 * day, -401 * day, -day, day, day} {
			cluster.clock.step(jump)
			time.Sleep(2 * time.Second)
			issued, err := s.Issue(t.Context(), client.Request{Count: 10 - len(last)})
			must.Succeed(t, err)
			if issued.Period != ids.DateOf(cluster.clock.now().UTC()) || issued.Numbers[0] <= last[issued.Period] {
				t.Fatalf("got %+v at %v, after %v", issued, cluster.clock.now(), last)
			}
			last[issued.Period] = issued.Numbers[len(issued.Numbers)-1]
		}
	}, bare)
}

func TestExplicitDates(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		s := c.Sequence("daily")
		wantID(t, s.On(2030_01_01), 20300101_000001)
		wantID(t, s.On(2030_01_01), 20300101_000002)
		// A past period has no runway, so two clients leave no gap in it.
		wantID(t, s.On(2029_12_30), 20291230_000001)
		wantID(t, cluster.Client.Sequence("daily").On(2029_12_30), 20291230_000002)
		wantID(t, s.On(2029_12_30), 20291230_000003)
		wantID(t, s.On(2029_12_30).On(0), 20291231_000001)

		wantRefusal(t, errorOf(s.On(2029_12_01).Next(t.Context())), ids.ErrConflict, "closed")
		for text, refused := range map[string]*client.Sequence{
			"not open yet": s.On(2030_01_02), "is no date": s.On(2029_02_30), "not scoped": s.Scope("a"),
			"does not reset": c.Sequence("tenants").Scope("a").On(2029_12_31), "must name its scope": c.Sequence("tenants"),
			"the scope": c.Sequence("tenants").Scope("a\xff"),
		} {
			wantRefusal(t, errorOf(refused.Next(t.Context())), ids.ErrInvalid, text)
		}
	}, daily, tenants)
}

func TestConcurrentCallersAcrossMidnight(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, own := cluster.connect(0)
		cluster.sleepUntil(-50 * time.Millisecond)
		var seen sync.Map
		var callers sync.WaitGroup
		for i := range 16 {
			s := c.Sequence("daily").On([]ids.Date{0, 2029_12_31}[i%2])
			callers.Go(func() {
				for last := int64(0); own.now().Before(newYear.Add(50 * time.Millisecond)); time.Sleep(time.Duration(i+1) * 50 * time.Microsecond) {
					today := int64(ids.DateOf(own.now().UTC()))
					id, err := s.Next(t.Context())
					if _, repeated := seen.Swap(id, true); err != nil || repeated || id <= last || i%2 == 0 && id/1e6 < today {
						t.Errorf("caller %d got %d, %v after %d, on %d", i, id, err, last, today)
						return
					}
					last = id
				}
			})
		}
		callers.Wait()
	}, daily)
}

func TestKeyRetriedAfterMidnightGetsItsOldID(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		acme := c.Sequence("invoices").Scope("acme")
		issue := func(s *client.Sequence, key, want string) client.Issued {
			t.Helper()
			issued, err := s.Issue(t.Context(), client.Request{Key: key, Note: "for " + key})
			if err != nil || issued.Texts[0] != want {
				t.Fatalf("%s: got %+v, %v, want %s", key, issued, err, want)
			}
			return issued
		}
		issue(acme, "a", "acme-2029-001")
		first := issue(acme, "b", "acme-2029-002")
		issue(acme.Scope("zeta"), "b", "zeta-2029-001")
		cluster.sleepUntil(time.Second)
		issue(acme, "c", "acme-2030-001")
		for _, s := range []*client.Sequence{acme, acme.On(2030_06_01), cluster.Client.Sequence("invoices").Scope("acme")} {
			if again := issue(s, "b", "acme-2029-002"); !reflect.DeepEqual(again, first) {
				t.Errorf("got %+v, and at first %+v", again, first)
			}
		}
		issue(acme, "d", "acme-2030-002")
		issue(acme.On(2029_12_31), "e", "acme-2029-003")
	}, define("invoices", func(d *ids.Definition) {
		d.Mode, d.Reset, d.Scoped, d.Ledger, d.TextFormat = ids.Gapless, ids.Yearly, true, true, "{scope}-{yyyy}-{n:3}"
	}))
}

func TestConcurrentCallsOnScopesAreNotMerged(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		buffering, _ := cluster.connect(0)
		for i, c := range []*client.Client{buffering, cluster.Client} {
			var sums [4]int64
			var mu sync.Mutex
			var callers sync.WaitGroup
			for caller := range 200 {
				callers.Go(func() {
					id, err := c.Sequence("tenants").Scope(fmt.Sprint(i, "-", caller%4)).Next(t.Context())
					if err != nil {
						t.Error(err)
					}
					mu.Lock()
					defer mu.Unlock()
					sums[caller%4] += id
				})
			}
			callers.Wait()
			if want := int64(50 * 51 / 2); sums != [4]int64{want, want, want, want} {
				t.Errorf("client %d: the scopes' IDs add up to %v, and each should have 1 to 50", i, sums)
			}
		}
	}, tenants)
}

func TestRunwayOfAScopeFollowsItsDemand(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, own := cluster.connect(0)
		quiet, busy := c.Sequence("tenants").Scope("quiet"), c.Sequence("tenants").Scope("busy")
		for i := range int64(100) {
			must.Succeed(t, errorOf(busy.NextN(t.Context(), 100)))
			time.Sleep(50 * time.Millisecond)
			if i%20 == 0 {
				wantID(t, quiet, i/20+1)
			}
		}
		heal := cluster.Network.Isolate("client")
		must.Succeed(t, errorOf(busy.NextN(t.Context(), 50_000)))
		heal()

		hourly := c.Sequence("tenants").Scope("hourly")
		for i := range int64(30) {
			wantID(t, hourly, i+1)
			own.step(time.Hour)
		}
		time.Sleep(time.Second)
		for scope, most := range map[string]int64{"quiet": 100, "hourly": 60} {
			if id, err := cluster.Client.Sequence("tenants").Scope(scope).Next(t.Context()); err != nil || id > most {
				t.Errorf("%s: another client got %d, %v, want at most %d", scope, id, err, most)
			}
		}
	}, tenants)
}

func TestManyScopesKeepFewHandles(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		c.LimitHandles(8)
		held := c.Sequence("tenants").Scope("held")
		wantID(t, held, 1)
		for i := range 100 {
			wantID(t, held.Scope(fmt.Sprint(i)), 1)
			wantRefusal(t, errorOf(held.Scope(fmt.Sprint("bad\n", i)).Next(t.Context())), ids.ErrInvalid, "scope")
		}
		must.Eventually(t, "handles to be collected", must.Hold(func() bool {
			runtime.GC()
			return c.LiveHandles() <= 8+2 // with held, and the handle of the sequence
		}))
		wantID(t, held.Scope("99"), 2)
		wantID(t, held.Scope("0"), 17) // its runway was lost
		wantID(t, c.Sequence("tenants").Scope("held"), 2)
	}, tenants)
}

func TestDiscardBelowReachesOnePeriod(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		s := c.Sequence("daily")
		wantID(t, s, 20291231_000001)
		must.Succeed(t, errorOf(cluster.Admin.AdvanceSequence(t.Context(), &idraftv1.AdvanceSequenceRequest{Name: "daily", To: 5000, Series: new(idraftv1.SeriesChoice)})))
		s.DiscardBelow(5000)
		wantID(t, s, 20291231_005000)
		s.DiscardBelow(5010)
		cluster.sleepUntil(0)
		wantID(t, s, 20300101_000001)
	}, daily)
}
