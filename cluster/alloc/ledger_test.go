package alloc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func keepLedger(d *ids.Definition) { d.Ledger = true }

func (l testLeader) as(token string) context.Context {
	return WithCaller(l.t.Context(), fsm.Viewer{Token: token})
}

// sell takes a number of "s" in the scope "x".
func (l testLeader) sell(token, key string, date ids.Date) {
	l.t.Helper()
	_, err := l.List(l.as(token), ListRequest{Sequence: "s", Series: Choice{Made: true, Scope: "x", Date: date}, Count: 1, Key: key, Note: "for " + key})
	must.Succeed(l.t, err)
}

func TestARowHasClusterTimeAndTheTokenOfItsOwnCall(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.setClock("2027-03-01T23:59:58Z")
		l.createSeries(ids.Gapless, keepLedger)
		// The last two share a log entry.
		overlap(func() { l.sell("a", "a", 0) }, func() { l.sell("b", "b", 0) }, func() { l.sell("c", "c", 0) })
		time.Sleep(3 * time.Second)
		l.sell("another", "c", 0) // a retry after midnight

		for i, name := range []string{"a", "b", "c"} {
			rows, err := l.RowsOfKey(l.as(name), "s", Choice{Scope: "x"}, name)
			must.Succeed(t, err)
			if row := rows[0]; len(rows) != 1 || row.Number != int64(i+1) || row.Series.Period != 2027_03_01 ||
				row.Token != name || row.Note != "for "+name || row.Time.Round(time.Second).Format(time.RFC3339) != "2027-03-01T23:59:58Z" {
				t.Errorf("key %s has %+v", name, rows)
			}
		}
		if _, err := l.RowsOfKey(t.Context(), "s", Choice{Scope: "x"}, "a"); !errors.Is(err, ids.ErrNotFound) {
			t.Errorf("a caller without a name got %v", err)
		}
	})
}

func TestAnIDOfSeveralPeriodsIsVoidedOnlyWithADate(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.setClock("2027-03-02T12:00:00Z")
		l.createSeries(ids.Gapless, keepLedger)
		l.sell("shop", "today", 0)
		l.sell("shop", "yesterday", 2027_03_01)
		l.sell("shop", "second", 0)
		if _, err := l.Void(l.as("shop"), "s", Choice{Scope: "x"}, "1", "typo"); !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), "give the date") {
			t.Errorf("without a date: %v", err)
		}
		if row, err := l.Void(l.as("shop"), "s", Choice{Scope: "x"}, "2", "typo"); err != nil || row.Key != "second" || row.Void == nil {
			t.Errorf("an ID of one period: %+v, %v", row, err)
		}
		_, err := l.Void(l.as("shop"), "s", Choice{Scope: "x", Date: 2027_03_01}, "1", "typo")
		must.Succeed(t, err)
		l.wantNumber(withKey(one("x", 0), "today"), 1, 2027_03_02)
		l.wantError(withKey(one("x", 0), "yesterday"), ids.ErrConflict, "now void")
		l.wantError(withKey(one("x", 2001_01_01), "yesterday"), ids.ErrConflict, "now void")
	})
}

func TestAFullLedgerRefusesTheLastRange(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		l.createSeries(ids.Gapless, func(d *ids.Definition) { d.Ledger, d.MaxLedgerRows, d.Max, d.RangeSize = true, 5, 50, 100 })
		rest := withKey(one("x", 0), "k")
		rest.Count = 0
		l.wantError(rest, ids.ErrLimit, "ledger")
	})
}

func TestALongTrimTakesTurnsAndStopsInTime(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		const rows = 4000
		l.createSeries(ids.Gapless, keepLedger)
		for batch := range rows / 100 {
			var requests []Request
			for i := range 100 {
				requests = append(requests, withKey(one("x", 0), fmt.Sprint(batch, "-", i)))
			}
			l.ask(requests...)
		}
		trim := func(timeout time.Duration) (int64, bool) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			ledger, err := l.Ledger(t.Context(), "s")
			must.Succeed(t, err)
			dropped, more, err := l.TrimLedger(ctx, ledger.Trim(fsm.Always.To))
			must.Succeed(t, err)
			return dropped, more
		}

		var first int64
		var more bool
		var served atomic.Bool
		overlap(func() {
			if first, more = trim(8 * syncTime); !served.Load() {
				t.Error("a caller had to wait for the whole trim")
			}
		}, func() { served.Store(l.ask(Request{Sequence: "gapless", Key: "k", Count: 1})[0].Err == nil) })
		if rest, moreAgain := trim(time.Minute); !more || moreAgain || first == 0 || first+rest != rows {
			t.Errorf("two calls dropped %d rows (more: %v) and %d (more: %v)", first, more, rest, moreAgain)
		}
	})
}
