package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// number is one number of one series.
type number struct {
	series ids.Series
	value  int64
}

// ledgerMatches checks that the ledger, as it was listed at the end, says what the history says:
// each granted number once, with its key and its note, void where it was voided, and nothing else.
func ledgerMatches(s *sequence) {
	rows, listed := s.ledger()
	if !listed {
		if s.run.Complete {
			s.result.inconclusive("the ledger of %q could not be listed", s.Name)
		}
		return
	}
	a := audit{sequence: s, restores: s.run.Restores(), rows: map[number]history.Row{}, unansweredKeys: map[string]bool{}}
	for _, row := range rows {
		if row.Skipped > 0 {
			a.checkSkip(row)
			continue
		}
		a.rows[numberOf(row)] = row
	}
	a.checkUnbroken(rows)
	for calls := range s.requests() {
		a.checkRequest(calls)
	}
	for _, row := range rows {
		if _, left := a.rows[numberOf(row)]; left && row.Skipped == 0 && !a.unansweredKeys[row.Key] && !a.replayed(row) {
			a.mismatch(numberOf(row), fmt.Sprintf("is in the ledger with the key %q, and no request got it", row.Key))
		}
	}
}

func (s *sequence) ledger() (rows []history.Row, listed bool) {
	for _, l := range s.run.Ledgers {
		if l.Sequence == s.ops[0].Sequence {
			return l.Rows, true
		}
	}
	return nil, false
}

func numberOf(row history.Row) number {
	return number{ids.Series{Scope: row.Scope, Period: row.Period}, row.Number}
}

// audit compares one ledger with the history.
type audit struct {
	*sequence
	restores []history.Restore
	// rows holds the rows of issued numbers that no grant has claimed yet.
	rows map[number]history.Row
	// unansweredKeys may have rows whose numbers nobody saw.
	unansweredKeys map[string]bool
}

func (a *audit) mismatch(n number, what string, evidence ...*history.Op) {
	a.violation("ledger", func() string { return fmt.Sprintf("number %d of %s %s", n.value, a.SeriesName(n.series), what) }, evidence...)
}

// mayBeLost reports whether a restore or a resume may have forgotten what op did.
func (a *audit) mayBeLost(op *history.Op) bool {
	return slices.ContainsFunc(a.restores, func(r history.Restore) bool { return op.End >= r.Backup && op.Start < r.At })
}

// replayed reports whether row may come from a log entry that a resume did not know to be committed.
// It counts such a grant as issued, but drops its key. The note still names the request. A backup
// of a running cluster and a record hold only what was committed.
func (a *audit) replayed(row history.Row) bool {
	return row.Key == "" && slices.ContainsFunc(a.run.Rewinds, func(r history.Rewind) bool {
		return slices.ContainsFunc(a.ops, func(op history.Op) bool {
			inDoubt := op.Start < r.Resumed && (op.End >= r.Copied || op.Outcome == history.Unknown)
			return inDoubt && asksForIDs(&op) && history.Note(op.Key) == row.Note
		})
	})
}

// checkUnbroken checks that the rows of each series account for every number from the start on,
// once and in order.
func (a *audit) checkUnbroken(rows []history.Row) {
	next := map[ids.Series]int64{}
	for _, row := range rows {
		n := numberOf(row)
		if want := cmp.Or(next[n.series], a.Start); n.value != want {
			a.mismatch(n, fmt.Sprintf("stands in the ledger where %d should", want))
		}
		next[n.series] = n.value + max(row.Skipped, 1)*a.Increment
	}
}

// checkSkip checks that an advance or a recovery explains a span that the ledger calls skipped.
// Whether a number in it was granted after all is left to checkRequest, which misses its row.
func (a *audit) checkSkip(row history.Row) {
	advanced := func(op history.Op) bool {
		return op.Call == history.Advance && op.Series() == numberOf(row).series && op.First == row.Number+row.Skipped*a.Increment
	}
	if len(a.restores) == 0 && !slices.ContainsFunc(a.ops, advanced) {
		a.mismatch(numberOf(row), fmt.Sprintf("begins %d numbers that the ledger calls skipped, and nothing skipped them", row.Skipped))
	}
}

// checkRequest claims the rows of the numbers that one request got. calls include its voids.
func (a *audit) checkRequest(calls []history.Op) {
	var answer *history.Op
	for i := range calls {
		op := &calls[i]
		if !gotIDs(op) || a.malformed(op) != "" || answer != nil && sameRange(answer, op) {
			continue
		}
		answer = op
		kept := slices.ContainsFunc(calls, func(call history.Op) bool { return gotIDs(&call) && sameRange(&call, op) && !a.mayBeLost(&call) })
		for j := range op.Count {
			n := number{op.Series(), op.First + j*a.Increment}
			if row, ok := a.rows[n]; ok {
				a.checkRow(row, op, calls, kept)
				delete(a.rows, n)
			} else if kept {
				a.mismatch(n, "is not in the ledger, though "+a.got(op), op)
			}
		}
	}
	if answer == nil && calls[0].Key != 0 {
		a.unansweredKeys[strconv.FormatUint(calls[0].Key, 10)] = true
	}
}

// checkRow compares a row with the call that got its number, and with the voids among calls. kept is
// whether the number was returned at a time that no recovery can have lost.
func (a *audit) checkRow(row history.Row, op *history.Op, calls []history.Op, kept bool) {
	n := numberOf(row)
	if row.Key != strconv.FormatUint(op.Key, 10) && (kept || !a.replayed(row)) || row.Note != history.Note(op.Key) {
		a.mismatch(n, fmt.Sprintf("has the key %q and the note %q in the ledger, and request key %d got it", row.Key, row.Note, op.Key), op)
	}
	tried := false
	for i := range calls {
		void := &calls[i]
		if void.Call != history.Void || (number{void.Series(), void.First}) != n {
			continue
		}
		if tried = true; void.Outcome == history.OK && !a.mayBeLost(void) && row.Reason == "" {
			a.mismatch(n, "was voided, and stands in the ledger", void)
		}
	}
	if row.Reason != "" && (!tried || row.Reason != history.Reason(op.Key)) {
		a.mismatch(n, fmt.Sprintf("is void in the ledger for the reason %q, which nobody gave", row.Reason), op)
	}
}

// mayBeVoid reports whether a void among the calls of a key began before op ended.
func mayBeVoid(calls []history.Op, op *history.Op) bool {
	return slices.ContainsFunc(calls, func(void history.Op) bool { return void.Call == history.Void && void.Start <= op.End })
}

// voidHolds checks that a request key is refused as void only once a void of its number has begun,
// and that it gets the number no more once one has succeeded.
func voidHolds(s *sequence) {
	a := audit{sequence: s, restores: s.run.Restores()}
	for calls := range s.requests() {
		for i := range calls {
			op := &calls[i]
			done := func(void history.Op) bool {
				return void.Call == history.Void && void.Outcome == history.OK && void.End < op.Start && !a.mayBeLost(&void) &&
					void.Period == op.Period && void.First == op.First
			}
			switch {
			case op.Outcome == history.Voided && !mayBeVoid(calls, op):
				s.violation("void", func() string {
					return fmt.Sprintf("request key %d was refused as void, and nobody had voided it", op.Key)
				}, op)
			case gotIDs(op) && slices.ContainsFunc(calls, done):
				s.violation("void", func() string { return s.got(op) + " again after it was voided" }, op)
			}
		}
	}
}
