package check

import (
	"fmt"
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// sameAnswer checks that a request key gets one range, however often it is sent.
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

// noHole checks that every value below the highest grant was granted, or skipped by an
// advance or a restore.
func noHole(s *sequence) {
	// An advance excuses a hole that ends at its target. It counts whatever its
	// outcome, since an earlier attempt within a failed call may have taken effect.
	advancedTo := map[ids.Position]bool{}
	for i := range s.ops {
		if op := &s.ops[i]; op.Call == history.Advance {
			advancedTo[s.PositionFrom(op.First)] = true
		}
	}

	var (
		// next is the position after the grants visited so far, and below is the call
		// whose range ends there.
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

// keyLostInRestore reports whether a restore explains why one key got two ranges: that
// of before, and the higher one of after. calls are all the calls with the key.
//
// The restored cluster does not know a key that was first answered after the backup,
// and rightly grants it a new range. So each answer must either be the first range,
// given by the old cluster after the backup was requested, or the second range, given
// by the new cluster.
func (s *sequence) keyLostInRestore(calls []history.Op, before, after *history.Op) bool {
	r := s.run.Restore
	return r != nil && !slices.ContainsFunc(calls, func(op history.Op) bool {
		old := sameRange(&op, before) && op.End >= r.Backup && op.Start < r.At
		return gotIDs(&op) && !old && (!sameRange(&op, after) || op.End < r.At)
	})
}

// restoreLosses accounts for the holes that a restore may leave in a gapless sequence.
// There are two sorts: ranges whose answers were lost with the old cluster, and one
// hole for the skip.
type restoreLosses struct {
	restore *history.Restore
	// unseen is the most values that the old cluster may have granted without its
	// answer reaching the caller. Each hole that it explains is subtracted from it.
	unseen ids.Position
	// advanced is the highest position to which the old cluster was advanced.
	advanced ids.Position
	// skipped is set once a hole has been put down to the skip.
	skipped bool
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

// explain reports whether the restore explains the hole from position next up to from,
// and counts the hole against the losses. below is the call whose range precedes the
// hole, or nil, and above is the grant that follows it.
func (l *restoreLosses) explain(below *history.Op, above grant, next, from ids.Position) bool {
	r := l.restore
	switch {
	// Nothing is excused above the skip, or among the values that the backup holds.
	case r == nil || l.skipped || above.end < r.Backup:
		return false
	// The old cluster may have granted these values to requests that got no answer.
	case above.op.Start < r.At && from-next <= l.unseen:
		l.unseen -= from - next
		return true
	// The skip lies between the two clusters, and this hole lies within one of them.
	case above.end < r.At || below != nil && below.Start >= r.At:
		return false
	}
	l.skipped = true
	reached := max(next, l.advanced) + l.unseen
	return from <= reached || from-reached <= ids.Position(r.Skip)
}
