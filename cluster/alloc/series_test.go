package alloc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// createSeries creates the sequence "s", which is scoped and resets daily, unless edit changes that.
func (l testLeader) createSeries(mode ids.Mode, edit func(*ids.Definition)) {
	l.t.Helper()
	def := ids.DefineCounter("s")
	def.Mode, def.Reset, def.Scoped = mode, ids.Daily, true
	if edit != nil {
		edit(&def)
	}
	def = def.WithDefaults()
	must.Succeed(l.t, def.Validate())
	l.create(def)
}

// one asks for one number of "s".
func one(scope string, date ids.Date) Request {
	return Request{Sequence: "s", Series: Choice{Made: true, Scope: scope, Date: date}, Count: 1}
}

func withKey(req Request, key string) Request {
	req.Key = key
	return req
}

func (l testLeader) wantNumber(req Request, number int64, period ids.Date) Result {
	l.t.Helper()
	got := l.ask(req)[0]
	if got.Err != nil || got.Range.First != number || got.Period.First != period {
		l.t.Fatalf("%+v got %+v, want %d of %v", req, got, number, period)
	}
	return got
}

func (l testLeader) wantError(req Request, reason ids.Reason, text string) {
	l.t.Helper()
	if got := l.ask(req)[0]; !errors.Is(got.Err, reason) || !strings.Contains(got.Err.Error(), text) {
		l.t.Fatalf("%+v got %+v, want %q with %q", req, got, reason, text)
	}
}

func (l testLeader) update(edit func(*ids.Definition)) {
	l.t.Helper()
	_, err := l.Update(l.t.Context(), "s", func(d ids.Definition) (ids.Definition, error) {
		edit(&d)
		return d, nil
	})
	must.Succeed(l.t, err)
}

func TestEachScopeAndDayCountsFromOne(t *testing.T) {
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		t.Run(mode.String(), func(t *testing.T) {
			lead(t, func(t *testing.T, l testLeader) {
				keys := 0
				ask := func(scope string, date ids.Date) Request {
					if keys++; mode == ids.Gapless {
						return withKey(one(scope, date), fmt.Sprint(keys))
					}
					return one(scope, date)
				}
				l.setClock("2027-03-28T21:59:50Z") // this day has 23 hours in Berlin
				l.createSeries(mode, func(d *ids.Definition) { d.Zone = "Europe/Berlin" })
				if end := l.wantNumber(ask("x", 0), 1, 2027_03_28).Period.End; end.Format(time.RFC3339) != "2027-03-28T22:00:00Z" {
					t.Errorf("the day ends at %v", end)
				}
				l.wantNumber(ask("x", 0), 2, 2027_03_28)
				l.wantNumber(ask("y", 0), 1, 2027_03_28)

				time.Sleep(10 * time.Second)
				l.wantNumber(ask("x", 0), 1, 2027_03_29)
				l.wantNumber(ask("x", 2027_03_28), 3, 2027_03_28)
				l.setClock("2027-03-28T12:00:00Z")
				l.wantNumber(ask("x", 0), 4, 2027_03_28)
				l.setClock("1999-01-01T00:00:00Z")
				l.wantNumber(ask("x", 0), 1, 2027_03_25)
				l.wantNumber(ask("x", 2027_03_29), 2, 2027_03_29)
			})
		})
	}
}

func TestAKeyRetriedAfterMidnightGetsItsOldNumber(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.setClock("2027-12-31T23:59:59Z")
		l.createSeries(ids.Gapless, func(d *ids.Definition) { d.Reset, d.TextFormat = ids.Yearly, "INV-{yyyy}-{n:4}" })
		number := func(key string, date ids.Date) string {
			list, err := l.List(t.Context(), ListRequest{Sequence: "s", Series: one("x", date).Series, Count: 1, Key: key})
			if must.Succeed(t, err); list.Numbers != nil {
				t.Errorf("the bare numbers %v came with the text", list.Numbers)
			}
			return list.Texts[0]
		}
		got := []string{number("a", 0), number("b", 0)}
		time.Sleep(2 * time.Second)
		got = append(got, number("b", 0), number("c", 0), number("a", 2001_01_01), number("a", 2099_01_01))
		if want := []string{"INV-2027-0001", "INV-2027-0002", "INV-2027-0002", "INV-2028-0001", "INV-2027-0001", "INV-2027-0001"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		found, err := l.Lookup(t.Context(), Request{Sequence: "s", Series: one("x", 0).Series, Key: "b", Finishes: true})
		if err != nil || found.Range.First != 2 || found.Period.First != 2027_01_01 {
			t.Errorf("the key has %+v, %v", found, err)
		}
	})
}

func TestADateMustLieInAnOpenPeriod(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		l.setClock("2011-12-30T09:59:55Z") // the end of 29 December in Samoa, where 31 December comes next
		l.createSeries(ids.Ordered, func(d *ids.Definition) { d.Zone = "Pacific/Apia" })
		l.wantNumber(one("x", 2011_12_26), 1, 2011_12_26)
		l.wantError(one("x", 2011_12_25), ids.ErrConflict, "period 2011-12-25 of sequence \"s\" is closed for good: the oldest open one is 2011-12-26")
		l.wantError(one("x", 2011_12_30), ids.ErrInvalid, "there is no 2011-12-30 in the zone Pacific/Apia")
		l.wantNumber(one("x", 2011_12_31), 1, 2011_12_31)
		l.wantError(one("x", 2012_01_01), ids.ErrInvalid, "not open yet: the latest open one is 2011-12-31")
		l.wantNumber(one("x", 0), 1, 2011_12_29)
		time.Sleep(5 * time.Second)
		l.wantNumber(one("x", 0), 2, 2011_12_31)
	})
}

func TestACallerThatKnowsNoSeriesIsRefused(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.createSeries(ids.Gapless, func(d *ids.Definition) { d.Scoped = false })
		l.wantNumber(withKey(one("", 0), "k"), 1, 2000_01_01)
		old := Request{Sequence: "s", Count: 1, Key: "k"}
		_, list := l.List(t.Context(), ListRequest{Sequence: "s", Count: 1, Key: "k"})
		_, lookup := l.Lookup(t.Context(), old)
		_, peek := l.Peek(t.Context(), "s", Choice{}, false)
		_, raise := l.Raise(t.Context(), "s", Choice{}, 100)
		for i, err := range []error{l.ask(old)[0].Err, list, lookup, peek, raise} {
			if !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), "has series") {
				t.Errorf("call %d: %v", i, err)
			}
		}
	})
}

func TestAnOptionThatDoesNotSuitIsRefused(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.createSeries(ids.Unique, func(d *ids.Definition) { d.TextFormat = "{yy}{mm}{dd}-{n}" })
		l.wantError(one("x", 0), ids.ErrInvalid, "has a format")
		for want, edit := range map[string]func(*Request){
			"must name its scope": func(r *Request) { r.Series.Scope = "" },
			"unprintable":         func(r *Request) { r.Series.Scope = "x\x00y" },
			"the limit is 128":    func(r *Request) { r.Series.Scope = strings.Repeat("x", 129) },
			"keeps no ledger":     func(r *Request) { r.Note = "n" },
			"is not scoped":       func(r *Request) { r.Sequence = "unique" },
			"does not reset":      func(r *Request) { r.Sequence, r.Series = "unique", Choice{Made: true, Date: 2000_01_01} },
			"2099":                func(r *Request) { r.Series.Date = 1999_12_31 },
		} {
			req := one("x", 0)
			req.Finishes = true
			edit(&req)
			l.wantError(req, ids.ErrInvalid, want)
		}
		if _, err := l.List(t.Context(), ListRequest{Sequence: "unique", Count: 1, ShardKey: new(int64(3))}); !errors.Is(err, ids.ErrInvalid) {
			t.Errorf("a shard key without shards: %v", err)
		}
		l.wantNext("unique", 1)
	})
}

func TestAScopePastTheLimitWaitsForAHigherOne(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.createSeries(ids.Unique, func(d *ids.Definition) { d.MaxSeries = 1 })
		// The state has room for either, so it is the FSM that refuses the second.
		if got := l.ask(one("x", 0), one("y", 0)); got[0].Err != nil || !errors.Is(got[1].Err, ids.ErrLimit) {
			t.Fatalf("got %+v", got)
		}
		l.wantError(one("y", 0), ids.ErrLimit, "--max-series")
		l.update(func(d *ids.Definition) { d.MaxSeries = 2 })
		l.wantNumber(one("y", 0), 1, 2000_01_01)
	})
}

func TestChangesReachTheWindowsOfSeries(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		const today = 2000_01_01
		l.createSeries(ids.Ordered, nil)
		for number := range int64(20) { // enough demand for values to be reserved ahead
			l.wantNumber(one("x", 0), number+1, today)
		}
		_, err := l.Raise(t.Context(), "s", one("x", 0).Series, 23)
		must.Succeed(t, err)
		for scope, want := range map[string]int64{"x": 22, "unborn": 0} {
			if got, err := l.Peek(t.Context(), "s", one(scope, 0).Series, false); err != nil || got != want {
				t.Errorf("%s is at %d, %v", scope, got, err)
			}
		}
		l.wantNumber(one("x", 0), 23, today)
		l.wantNumber(one("y", 0), 1, today)

		l.update(func(d *ids.Definition) { d.RangeSize, d.MaxRange = 1, 1 })
		two := one("x", 0)
		two.Count = 2
		l.wantError(two, ids.ErrInvalid, "max range")

		_, err = l.Delete(t.Context(), fsm.Delete{Name: "s"})
		must.Succeed(t, err)
		l.wantRefused(one("x", 0), ids.ErrNotFound)
		l.createSeries(ids.Ordered, nil)
		if got := l.ask(one("x", 0))[0]; got.Err != nil || got.Range.First <= 23 {
			t.Errorf("the revived series gave %+v", got)
		}
	})
}

func TestSeenCountsOnlyInItsOwnPeriod(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		l.createSeries(ids.Unique, nil)
		req := one("x", 0)
		req.Seen, req.SeenPeriod = 50, 1999_12_31
		l.wantNumber(req, 1, 2000_01_01)
		req.SeenPeriod = 2000_01_01
		l.wantRefused(req, ids.ErrBackwards)
	})
}

func TestTheLastRangeOfASeriesIsShort(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.createSeries(ids.Gapless, func(d *ids.Definition) { d.Max = 7 })
		l.wantNumber(withKey(one("x", 0), "a"), 1, 2000_01_01)
		rest := withKey(one("x", 0), "b")
		rest.Count = 0
		if got := l.wantNumber(rest, 2, 2000_01_01); got.Range.Count != 6 {
			t.Errorf("got %+v", got)
		}
		l.wantError(withKey(one("x", 0), "c"), ids.ErrExhausted, `sequence "s" (scope "x", period 2000-01-01) is exhausted`)
	})
}

func TestAQuietSeriesReservesNothingAhead(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.createSeries(ids.Unique, nil)
		for number := range int64(3) {
			l.wantNumber(one("x", 0), number+1, 2000_01_01)
			time.Sleep(time.Minute)
		}
		if s, err := l.Sequence(t.Context(), "s"); err != nil || s.Mark != 3 {
			t.Errorf("the mark is %d, %v", s.Mark, err)
		}
	})
}

func TestEvictedSeriesStayInOrder(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		const limit, scopes = 3, 8
		l.series.limit = limit
		l.createSeries(ids.Ordered, nil)
		var callers sync.WaitGroup
		for scope := range scopes {
			callers.Go(func() {
				for served, last := 0, int64(0); served < 50; time.Sleep(time.Duration(1+scope) * syncTime) {
					results, err := l.Ranges(t.Context(), []Request{one(fmt.Sprint(scope), 0)})
					switch {
					case err == nil && errors.Is(results[0].Err, ids.ErrLimit): // every window is busy
					case err != nil || results[0].Err != nil || results[0].Range.First <= last:
						t.Errorf("scope %d got %+v, %v after %d", scope, results, err, last)
						return
					default:
						served, last = served+1, results[0].Range.First
					}
				}
			})
		}
		callers.Wait()
		if len(l.series.windows) > 2*limit {
			t.Errorf("the leader has %d windows", len(l.series.windows))
		}
	})
}

func TestBusyWindowsMayPassTheLimitForAWhile(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		const limit = 10
		l.series.limit = limit
		l.createSeries(ids.Unique, nil)
		var requests []Request
		for scope := range 3 * limit {
			requests = append(requests, one(fmt.Sprint(scope), 0))
		}
		results, err := l.Ranges(t.Context(), requests) // each window is busy until its first log entry
		must.Succeed(t, err)
		for i, result := range results {
			if refused := errors.Is(result.Err, ids.ErrLimit); refused != (i >= 2*limit) || !refused && result.Range.First != 1 {
				t.Errorf("request %d got %+v", i, result)
			}
		}
		l.wantNumber(one("later", 0), 1, 2000_01_01)
		if len(l.series.windows) != limit {
			t.Errorf("the leader still has %d windows", len(l.series.windows))
		}
	})
}
