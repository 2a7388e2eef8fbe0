package check

import (
	"fmt"
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// sameAnswer: a request key gets one range, however often it is sent.
func sameAnswer(s *sequence) {
	for calls := range s.requests() {
		var previous *history.Op
		for i := range calls {
			op := &calls[i]
			if !gotIDs(op) {
				continue
			}
			if previous != nil && !sameRange(previous, op) && !s.keyLostInRestore(calls, previous, op) {
				s.violation("same-answer", func() string {
					return fmt.Sprintf("request key %d had two answers: %s and %s", op.Key, s.got(previous), s.got(op))
				}, previous, op)
			}
			previous = op
		}
	}
}

// noHole: every value up to the highest was granted, or skipped by an advance or a restore.
func noHole(s *sequence) {
	// An advance counts whatever its outcome: an earlier attempt within the call
	// may have taken effect.
	advancedTo := map[ids.Position]bool{}
	for i := range s.ops {
		if op := &s.ops[i]; op.Call == history.Advance {
			advancedTo[s.PositionFrom(op.First)] = true
		}
	}

	var (
		next      ids.Position
		below     *history.Op
		undecided int
		lost      = newRestoreLosses(s)
	)
	for _, g := range s.grants {
		from := s.PositionFrom(g.first)
		switch {
		case from <= next || advancedTo[from] || lost.explain(below, g, next, from):
		case s.unanswered > 0 || !s.run.Complete:
			undecided++
		default:
			evidence := []*history.Op{below, g.op}
			if below == nil {
				evidence = evidence[1:]
			}
			s.violation("no-hole", func() string {
				return fmt.Sprintf("nobody got %s, though every request was answered and %s",
					formatRange(s.Value(next), s.Value(from-1)), s.got(g.op))
			}, evidence...)
		}
		if to := from + ids.Position(g.op.Count); to > next {
			next, below = to, g.op
		}
	}
	if undecided > 0 {
		s.result.inconclusive("sequence %q has holes (%d) that may belong to requests left without an answer (%d recorded)",
			s.Name, undecided, s.unanswered)
	}
}

// forgotten reports whether a restore explains that a key, all of whose calls are
// given, got the higher range of after as well as that of before: the old cluster
// alone gave the one, too late for the backup, and the new one alone the other.
func (s *sequence) keyLostInRestore(calls []history.Op, before, after *history.Op) bool {
	r := s.run.Restore
	return r != nil && !slices.ContainsFunc(calls, func(op history.Op) bool {
		old := sameRange(&op, before) && op.End >= r.Backup && op.Start < r.At
		return gotIDs(&op) && !old && (!sameRange(&op, after) || op.End < r.At)
	})
}

// losses are the holes that a restore may leave in a gapless sequence.
type restoreLosses struct {
	restore *history.Restore
	// unseen bounds the values that the old cluster granted without an answer getting out.
	unseen ids.Position
	// advanced is the highest position to which the old cluster was advanced.
	advanced ids.Position
	skipped  bool
}

func newRestoreLosses(s *sequence) *restoreLosses {
	l := &restoreLosses{restore: s.run.Restore}
	if l.restore == nil {
		return l
	}
	for calls := range s.requests() {
		var asked, answered bool
		var count int64
		for i := range calls {
			op := &calls[i]
			if op.Call == history.Advance && op.Start < l.restore.At {
				l.advanced = max(l.advanced, s.PositionFrom(op.First))
			}
			asked = asked || asksForIDs(op) && op.Start < l.restore.At
			answered = answered || gotIDs(op) && op.End < l.restore.At
			count = max(count, op.Count)
		}
		if asked && !answered {
			l.unseen += ids.Position(count)
		}
	}
	return l
}

// explain reports whether the hole from next up to from, between the call below
// and the grant above, is lost answers or the skip. It counts the hole against them.
func (l *restoreLosses) explain(below *history.Op, above grant, next, from ids.Position) bool {
	r := l.restore
	switch {
	case r == nil || l.skipped || above.end < r.Backup:
		return false
	case above.op.Start < r.At && from-next <= l.unseen:
		l.unseen -= from - next
		return true
	case above.end < r.At || below != nil && below.Start >= r.At:
		return false
	}
	l.skipped = true
	reached := max(next, l.advanced) + l.unseen
	return from <= reached || from-reached <= ids.Position(r.Skip)
}
