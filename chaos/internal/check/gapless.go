package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// sameAnswer checks that a request key gets one range of one period, however often it is
// sent. Each restore or resume may excuse one more.
func sameAnswer(s *sequence) {
	restores := s.run.Restores()
	for calls := range s.requests() {
		if s.Reset != ids.Never && len(calls) > 1 {
			// The answer after a restore need not be the higher one, if it is of another period.
			calls = slices.SortedFunc(slices.Values(calls), func(a, b history.Op) int { return cmp.Compare(a.Start, b.Start) })
		}
		var previous *history.Op
		unused := restores
		for i := range calls {
			op := &calls[i]
			if op.Outcome == history.Closed && previous != nil && previous.End < op.Start && !forgotten(restores, previous, op) && !mayBeVoid(calls, op) {
				s.violation("same-answer", func() string {
					return fmt.Sprintf("request key %d was refused as closed after %s", op.Key, s.got(previous))
				}, previous, op)
			}
			if !gotIDs(op) {
				continue
			}
			if previous != nil && !sameRange(previous, op) {
				if used := slices.IndexFunc(unused, func(r history.Restore) bool { return forgotKey(r, calls, previous, op) }); used >= 0 {
					unused = unused[used+1:]
				} else {
					s.violation("same-answer", func() string {
						return fmt.Sprintf("request key %d had two answers: %s and %s", op.Key, s.got(previous), s.got(op))
					}, previous, op)
				}
			}
			previous = op
		}
	}
}

// forgotten reports whether a restore may have lost answer before later was sent.
func forgotten(restores []history.Restore, answer, later *history.Op) bool {
	return slices.ContainsFunc(restores, func(r history.Restore) bool {
		return answer.End >= r.Backup && answer.Start < r.At && later.End >= r.Backup
	})
}

// noHole checks that every value below the highest grant was granted, or skipped by an
// advance, a restore or a resume.
func noHole(s *counter) {
	// An advance excuses a hole that ends at its target. It counts whatever its
	// outcome, since an earlier attempt within a failed call may have taken effect.
	advancedTo := map[ids.Position]bool{}
	for _, op := range s.advances {
		advancedTo[s.PositionFrom(op.First)] = true
	}

	var (
		// next is the position after the grants visited so far, and below is the grant
		// that ends there.
		next      ids.Position
		below     *grant
		undecided int
		lost      = newRestoreLosses(s)
	)
	for i := range s.grants {
		g := &s.grants[i]
		from := s.PositionFrom(g.first)
		switch {
		case from <= next || advancedTo[from] || lost.explain(below, g, lastAdvance(advancedTo, next, from), from):
		case s.unanswered > 0 || !s.run.Complete:
			undecided++
		default:
			evidence := []*history.Op{g.op}
			if below != nil {
				evidence = []*history.Op{below.op, g.op}
			}
			s.violation("no-hole", func() string {
				return fmt.Sprintf("nobody got %s, though every request was answered and %s",
					formatRange(s.Value(next), s.Value(from-1)), s.got(g.op))
			}, evidence...)
		}
		if to := from + ids.Position(g.op.Count); to > next {
			next, below = to, g
		}
	}
	if undecided > 0 {
		s.result.inconclusive("sequence %q has holes (%d) that may belong to requests left without an answer (%d recorded)",
			s.Name, undecided, s.unanswered)
	}
}

// lastAdvance returns the highest target of an advance within the hole from next up to from, or
// next if there is none. Only the part of the hole above it needs another excuse.
func lastAdvance(advancedTo map[ids.Position]bool, next, from ids.Position) ids.Position {
	for target := range advancedTo {
		if next < target && target < from {
			next = target
		}
	}
	return next
}

// forgotKey reports whether r explains why one key got two ranges: that of before, and
// the later one of after. calls are all the calls with the key.
//
// The restored cluster does not know a key that was first answered after the backup,
// and rightly grants it a new range. So the first range must have been given only by the
// old cluster, after the backup was requested, and the second only by the new cluster.
func forgotKey(r history.Restore, calls []history.Op, before, after *history.Op) bool {
	return !slices.ContainsFunc(calls, func(op history.Op) bool {
		return gotIDs(&op) && (sameRange(&op, before) && (op.End < r.Backup || op.Start >= r.At) || sameRange(&op, after) && op.End < r.At)
	})
}

// restoreLoss accounts for the holes that one restore or resume may leave in a gapless
// sequence. There are two sorts: ranges whose answers were lost with the old cluster,
// and one hole for the skip.
type restoreLoss struct {
	history.Restore
	// unseen is the most values that the old cluster may have granted without its
	// answer reaching the caller. Each hole that it explains is subtracted from it.
	unseen ids.Position
	// advanced is the highest position to which the old cluster was advanced.
	advanced ids.Position
	// skipped is set once a hole has been put down to the skip.
	skipped bool
}

// restoreLosses are in order of time.
type restoreLosses []restoreLoss

func newRestoreLosses(s *counter) (losses restoreLosses) {
	var since time.Duration
	for _, r := range s.run.Restores() {
		losses, since = append(losses, newRestoreLoss(s, r, since)), r.At
	}
	return losses
}

// newRestoreLoss returns what r may lose. since is the time of the restore before it:
// answers from before then say nothing, since that restore may have forgotten them.
func newRestoreLoss(s *counter, r history.Restore, since time.Duration) restoreLoss {
	l := restoreLoss{Restore: r}
	for _, op := range s.advances {
		if op.Start < r.At {
			l.advanced = max(l.advanced, s.PositionFrom(op.First))
		}
	}
	// A call without an answer does not tell its period, so all the requests of the scope count.
	for calls := range s.requests() {
		if calls[0].Scope != s.grants[0].op.Scope {
			continue
		}
		var asked, answered bool
		var count int64
		for i := range calls {
			op := &calls[i]
			asked = asked || asksForIDs(op) && op.Start < r.At && op.End >= since
			answered = answered || gotIDs(op) && op.End < r.At && op.End >= since
			count = max(count, op.Count)
		}
		if asked && !answered {
			l.unseen += ids.Position(count)
		}
	}
	return l
}

// explain reports whether the restores explain the hole from position next up to from,
// and counts the hole against their losses. below is the grant that precedes the hole,
// or nil, and above the one that follows it. If the sequence was not used between
// restores, one hole holds the skips of several.
func (losses restoreLosses) explain(below, above *grant, next, from ids.Position) bool {
	reached := next
	for i := range losses {
		switch l := &losses[i]; {
		// Nothing is excused above the skip, or among the values that the backup holds.
		case l.skipped || above.end < l.Backup:
		// The old cluster may have granted these values to requests that got no answer.
		case above.op.Start < l.At && from-reached <= l.unseen:
			l.unseen -= from - reached
			return true
		// The skip lies between the two clusters, and this hole lies within one of them.
		case above.end < l.At || below != nil && below.start >= l.At:
		default:
			l.skipped = true
			reached = max(reached, l.advanced) + l.unseen
			if from <= reached || from-reached <= ids.Position(l.Skip) {
				return true
			}
			reached += ids.Position(l.Skip)
		}
	}
	return false
}
