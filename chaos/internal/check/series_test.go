package check

import (
	"strconv"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

var (
	monday  = ids.DateOf(time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC))
	tuesday = ids.Daily.Add(monday, 1)
)

// withSeries is validHistory with a subject that is scoped and resets daily. Its filler has series
// too, and shows a period that turns and closes.
func withSeries(mode ids.Mode, subject ...history.Op) *history.History {
	h := validHistory(mode, subject...)
	for i := range h.Sequences {
		h.Sequences[i].Reset, h.Sequences[i].Scoped = ids.Daily, true
	}
	filler := h.Ops[len(subject):]
	for i := range filler {
		filler[i].Scope, filler[i].Period = 1, monday
	}
	turned, refused := in(1, tuesday, take(200, 201, 1, 1)), closed(0, 202, monday)
	turned.Sequence, refused.Sequence = 1, 1
	h.Ops = append(h.Ops, turned, refused)
	return h
}

func in(scope history.Scope, period ids.Date, op history.Op) history.Op {
	op.Scope, op.Period = scope, period
	return op
}

// at returns a call that takes one number of the first scope.
func at(start time.Duration, period ids.Date, number int64) history.Op {
	return in(1, period, take(start, start+1, number, 1))
}

func dated(date ids.Date, op history.Op) history.Op {
	op.Date = date
	return op
}

func closed(key uint64, start time.Duration, date ids.Date) history.Op {
	return dated(date, in(1, 0, withOutcome(history.Closed, lost(key, start, start+1))))
}

func TestRulesOfSeries(t *testing.T) {
	const unique, ordered, gapless = ids.Unique, ids.Ordered, ids.Gapless
	on := func(today ids.Date, op history.Op) history.Op {
		op.Today = today
		return op
	}
	for _, c := range []struct {
		name string
		mode ids.Mode
		ops  ops
		want string
	}{
		{"one number in three series", ordered, ops{at(0, monday, 10), at(2, tuesday, 10), in(2, monday, take(4, 5, 10, 1))}, "valid"},
		{"twice in one", unique, ops{at(0, monday, 10), at(2, tuesday, 10), at(4, monday, 10)}, "no-overlap 1"},
		{"no period", unique, ops{at(0, 0, 10)}, "well-formed 1"},
		{"out of order", ordered, ops{at(0, monday, 12), at(2, tuesday, 20), at(4, monday, 10)}, "real-time-order 1"},
		{"a client falls", unique, ops{in(1, monday, next(1, 0, 1, 12)), in(1, monday, next(1, 2, 3, 10))}, "rising 1"},
		{"an advance of another series", ordered, ops{in(2, monday, advance(0, 1, 100)), at(2, monday, 10)}, "valid"},
		{"an advance of this one", ordered, ops{in(1, monday, advance(0, 1, 100)), at(2, monday, 10)}, "advance 1"},
		{"a day that does not start again", gapless, ops{keyed(1, at(0, monday, 10)), keyed(2, at(2, tuesday, 12))}, "no-hole 1"},

		{"a retry after midnight", gapless, ops{keyed(1, at(0, monday, 10)), keyed(1, dated(tuesday, at(2, monday, 10)))}, "valid"},
		{"gets a new number", gapless, ops{keyed(1, at(0, monday, 10)), keyed(1, at(2, tuesday, 10))}, "same-answer 1"},
		{"or is refused", gapless, ops{keyed(1, at(0, monday, 10)), closed(1, 2, monday)}, "same-answer 1"},
		{"another day than was asked for", unique, ops{dated(monday, at(0, tuesday, 10))}, "right-period 1"},

		{"a call that overlaps with the closing", ordered, ops{closed(0, 0, monday), at(1, monday, 10)}, "valid"},
		{"the next day stays open", ordered, ops{closed(0, 0, monday), at(2, tuesday, 10)}, "valid"},
		{"reopened", ordered, ops{closed(0, 0, monday), at(2, monday, 10)}, "stays-closed 1"},
		{"an earlier day is", gapless, ops{closed(0, 0, tuesday), keyed(1, at(2, monday, 10))}, "stays-closed 1"},
		{"a kept key of a closed day", gapless, ops{keyed(1, at(0, monday, 10)), closed(0, 2, monday), keyed(1, at(4, monday, 10))}, "valid"},
		{"yesterday is closed", unique, ops{on(tuesday, closed(0, 0, monday))}, "valid"},
		{"today is", unique, ops{on(monday, closed(0, 0, monday))}, "today-open 1"},

		{"a client whose clock is behind", unique, ops{on(monday, at(0, tuesday, 10))}, "valid"},
		{"one that hands out yesterday's", unique, ops{on(tuesday, at(0, monday, 10))}, "period-ended 1"},
	} {
		if r := History(withSeries(c.mode, c.ops...)); summarize(r) != c.want {
			t.Errorf("%s: got %s, want %s: %+v %q", c.name, summarize(r), c.want, r.Violations, r.WhyInconclusive)
		}
	}
}

func TestFinishedIDsDifferAcrossSeries(t *testing.T) {
	for text, want := range map[string]string{"0302-10": "valid", "0301-10": "distinct-text 1"} {
		first, second := at(0, monday, 10), at(2, tuesday, 10)
		first.Text, second.Text = history.DigestOf("0301-10"), history.DigestOf(text)
		h := withSeries(ids.Unique, first, second)
		h.Sequences[0].TextFormat = "{mm}{dd}-{n}"
		if got := summarize(History(h)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestARestoreHoldsGaplessSeriesUntilTheirRelease(t *testing.T) {
	held := func(start time.Duration) history.Op {
		return in(1, 0, withOutcome(history.Held, lost(1, start, start+1)))
	}
	release := history.Op{Call: history.Release, Outcome: history.OK, Start: 500, End: 501}
	for _, c := range []struct {
		name string
		op   history.Op
		want string
	}{
		{"held", held(450), "valid"},
		{"before the restore", held(350), "held 1"},
		{"after the release", held(550), "held 1"},
		{"not held", keyed(1, at(450, monday, 10)), "held 1"},
		{"released", keyed(1, at(550, monday, 10)), "valid"},
	} {
		h := withSeries(ids.Gapless, c.op, release)
		h.Restore = &history.Restore{Backup: 300, At: 400}
		if got := summarize(History(h)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestRulesOfShards(t *testing.T) {
	withKey := func(key, id int64) history.Op {
		op := take(0, 1, id, 1)
		op.ShardKey = history.ShardKey(key + 1)
		return op
	}
	for want, subject := range map[string]ops{
		"inconclusive, too short": {withKey(0, 14), withKey(100, 23), take(0, 1, 29, 1)},
		"shard 1":                 {withKey(0, 15)},
		"shard 2":                 {withKey(0, 14), withKey(1, 15), take(0, 1, 16, 1)},
	} {
		h := validHistory(ids.Unique, subject...)
		h.Sequences[0].Increment, h.Sequences[0].Shards = 1, 7
		if r := History(h); summarize(r) != want {
			t.Errorf("got %s, want %s: %+v", summarize(r), want, r.Violations)
		}
	}
}

func TestRulesOfLedgers(t *testing.T) {
	row := func(key uint64, number int64, edits ...func(*history.Row)) history.Row {
		r := history.Row{Scope: "shop1", Period: monday, Number: number, Key: strconv.FormatUint(key, 10), Note: history.Note(key)}
		for _, edit := range edits {
			edit(&r)
		}
		return r
	}
	isVoid := func(r *history.Row) { r.Reason = history.Reason(1) }
	skipped := history.Row{Scope: "shop1", Period: monday, Number: 12, Skipped: 4}
	issued, again := keyed(1, at(0, monday, 10)), keyed(1, at(4, monday, 10))
	void := keyed(1, in(1, monday, history.Op{Call: history.Void, Outcome: history.OK, Start: 2, End: 3, First: 10}))
	refused := in(1, 0, withOutcome(history.Voided, lost(1, 4, 5)))
	type rows = []history.Row
	for _, c := range []struct {
		name string
		ops  ops
		rows rows
		want string
	}{
		{"as issued", ops{issued, keyed(2, in(1, monday, take(2, 3, 12, 2)))}, rows{row(1, 10), row(2, 12), row(2, 14)}, "valid"},
		{"part of a range is missing", ops{keyed(1, in(1, monday, take(2, 3, 10, 2)))}, rows{row(1, 10)}, "ledger 1"},
		{"a row twice", ops{issued}, rows{row(1, 10), row(1, 10)}, "ledger 1"},
		{"a row that nobody got", ops{issued}, rows{row(1, 10), row(2, 12)}, "ledger 1"},
		{"one whose answer was lost", ops{issued, in(1, 0, lost(2, 2, 3))}, rows{row(1, 10), row(2, 12)}, "valid"},
		{"another key", ops{issued}, rows{row(1, 10, func(r *history.Row) { r.Key = "2" })}, "ledger 1"},
		{"another note", ops{issued}, rows{row(1, 10, func(r *history.Row) { r.Note = "" })}, "ledger 1"},
		{"skipped by an advance", ops{issued, in(1, monday, advance(2, 3, 20))}, rows{row(1, 10), skipped}, "valid"},
		{"skipped by nothing", ops{issued}, rows{row(1, 10), skipped}, "ledger 1"},
		{"a gap that no row explains", ops{issued, in(1, monday, advance(2, 3, 20)), keyed(2, at(4, monday, 20))}, rows{row(1, 10), row(2, 20)}, "ledger 1"},

		{"voided", ops{issued, void, refused}, rows{row(1, 10, isVoid)}, "valid"},
		{"a void with no answer", ops{issued, withOutcome(history.Unknown, void), again}, rows{row(1, 10, isVoid)}, "valid"},
		{"a void is forgotten", ops{issued, void}, rows{row(1, 10)}, "ledger 1"},
		{"void for no reason", ops{issued}, rows{row(1, 10, isVoid)}, "ledger 1"},
		{"a void number is issued again", ops{issued, void, again}, rows{row(1, 10, isVoid)}, "void 1"},
		{"refused with no void", ops{issued, refused}, rows{row(1, 10)}, "void 1"},
		{"not listed", ops{issued}, nil, "inconclusive"},
	} {
		h := withSeries(ids.Gapless, c.ops...)
		if h.Sequences[0].Ledger = true; c.rows != nil {
			h.Ledgers = []history.Ledger{{Rows: c.rows}}
		}
		if r := History(h); summarize(r) != c.want {
			t.Errorf("%s: got %s, want %s: %+v", c.name, summarize(r), c.want, r.Violations)
		}
	}
}

func TestARecoveryExcusesOnlyWhatALedgerMayLose(t *testing.T) {
	keyed1 := history.Row{Scope: "shop1", Period: monday, Number: 10, Key: "1", Note: history.Note(1)}
	keyless, skipped := keyed1, history.Row{Scope: "shop1", Period: monday, Number: 10, Skipped: 1}
	keyless.Key = ""
	type rows = []history.Row
	before, after := keyed(1, at(250, monday, 10)), keyed(1, at(350, monday, 10))
	for _, c := range []struct {
		name            string
		ops             ops
		rows            rows
		restore, resume string
	}{
		{"a row after the backup is lost", ops{after}, rows{skipped}, "valid", "valid"},
		{"one before it", ops{before}, rows{skipped}, "ledger 1", "ledger 1"},
		{"a key after the backup is lost", ops{after}, rows{keyless}, "ledger 1", "valid"},
		{"one before it", ops{before}, rows{keyless}, "ledger 1", "ledger 1"},
		{"one that the recovered cluster still answers", ops{after, keyed(1, at(450, monday, 10))}, rows{keyless}, "ledger 1", "ledger 1"},
		{"one without an answer", ops{in(1, 0, lost(1, 250, 251))}, rows{keyless}, "ledger 1", "valid"},
		{"one first sent after the recovery", ops{in(1, 0, lost(1, 450, 451))}, rows{keyless}, "ledger 1", "ledger 1"},
		{"a row is there with and without its key", ops{after}, rows{keyed1, keyless}, "ledger 2", "ledger 1"},
	} {
		for resumed, want := range map[bool]string{false: c.restore, true: c.resume} {
			h := withSeries(ids.Gapless, append(c.ops, history.Op{Call: history.Release, Outcome: history.OK, Start: 410, End: 411})...)
			h.Sequences[0].Ledger, h.Ledgers = true, []history.Ledger{{Rows: c.rows}}
			if resumed {
				h.Rewinds = []history.Rewind{{MustHalt: true, Copied: 300, PutBack: 380, Noticed: 390, Resumed: 400, End: 420, StateHashes: []string{"x", "x"}}}
			} else {
				h.Restore = &history.Restore{Backup: 300, At: 400}
			}
			if r := History(h); summarize(r) != want {
				t.Errorf("%s, resumed %v: got %s, want %s: %+v", c.name, resumed, summarize(r), want, r.Violations)
			}
		}
	}
}
