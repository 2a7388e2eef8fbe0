package check

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// grant is one range that the cluster gave out, counted once however often its key
// fetched it. It took effect between start and end.
type grant struct {
	first, last int64
	// start is that of the earliest call of the request, whatever its outcome: a call
	// that seemed to fail may be the one that took the range. end is that of op.
	start, end time.Duration
	// op is the earliest call to return the range.
	op *history.Op
}

// sequence is the part of a history that concerns one sequence. The rules share it, so
// none may reorder ops or grants.
type sequence struct {
	ids.Definition
	run    *history.Run
	result *Result

	// ops are sorted by byRequest.
	ops []history.Op
	// grants are the well-formed ranges, sorted by their series and then by their first ID.
	grants []grant
	// unanswered counts the requests that never got an answer. Each may have been
	// granted a range that nobody saw.
	unanswered int
}

func newSequence(run *history.Run, ops []history.Op, result *Result) *sequence {
	s := &sequence{
		Definition: run.Sequences[ops[0].Sequence], run: run, result: result,
		ops: ops, grants: make([]grant, 0, len(ops)),
	}
	for calls := range s.requests() {
		s.addGrants(calls)
	}
	slices.SortFunc(s.grants, func(a, b grant) int {
		if s.HasSeries() {
			return cmp.Or(cmp.Compare(a.op.Scope, b.op.Scope), cmp.Compare(a.op.Period, b.op.Period), cmp.Compare(a.first, b.first))
		}
		return cmp.Compare(a.first, b.first)
	})
	return s
}

// requests yields the calls of one request at a time: all the calls with one key, or a
// single call without a key.
func (s *sequence) requests() iter.Seq[[]history.Op] {
	return func(yield func([]history.Op) bool) {
		for calls := range groupBy(s.ops, func(op *history.Op) uint64 { return op.Key }) {
			size := len(calls)
			if calls[0].Key == 0 {
				size = 1
			}
			for ; len(calls) > 0; calls = calls[size:] {
				if !yield(calls[:size]) {
					return
				}
			}
		}
	}
}

// addGrants adds a grant for each distinct, well-formed range that the calls of one
// request received. A correct cluster gives a request at most one.
func (s *sequence) addGrants(calls []history.Op) {
	start, asked := never, false
	for i := range calls {
		if asksForIDs(&calls[i]) {
			start, asked = min(start, calls[i].Start), true
		}
	}
	var answer *history.Op
	for i := range calls {
		op := &calls[i]
		if !gotIDs(op) || s.malformed(op) != "" || answer != nil && sameRange(answer, op) {
			continue
		}
		answer = op
		s.grants = append(s.grants, grant{first: op.First, last: s.last(op), start: start, end: op.End, op: op})
	}
	if asked && answer == nil {
		s.unanswered++
	}
}

func (s *sequence) violation(rule string, describe func() string, evidence ...*history.Op) {
	s.result.violation(rule, s.Name, describe, evidence...)
}

func (s *sequence) last(op *history.Op) int64 { return op.First + (op.Count-1)*s.Increment }

func (s *sequence) client(op *history.Op) string { return s.run.Clients[op.Client].Name }

// got describes an answer, as in "c1 got 5..9".
func (s *sequence) got(op *history.Op) string {
	text := s.client(op) + " got " + formatRange(op.First, s.last(op))
	if s.HasSeries() {
		text += " of " + strings.TrimSpace(op.Scope.String()+" "+s.Reset.Label(op.Period))
	}
	return text
}

func formatRange(first, last int64) string {
	if first == last {
		return fmt.Sprint(first)
	}
	return fmt.Sprintf("%d..%d", first, last)
}

const never = time.Duration(1<<63 - 1)

func asksForIDs(op *history.Op) bool { return op.Call == history.Take || op.Call == history.Next }

func gotIDs(op *history.Op) bool { return asksForIDs(op) && op.Outcome == history.OK }

func sameRange(a, b *history.Op) bool {
	return a.Period == b.Period && a.First == b.First && a.Count == b.Count
}

// groupBy yields each maximal run of adjacent items that have the same value of field.
func groupBy[E any, T comparable](items []E, field func(*E) T) iter.Seq[[]E] {
	return func(yield func([]E) bool) {
		for from, to := 0, 0; from < len(items); from = to {
			for to < len(items) && field(&items[to]) == field(&items[from]) {
				to++
			}
			if !yield(items[from:to]) {
				return
			}
		}
	}
}
