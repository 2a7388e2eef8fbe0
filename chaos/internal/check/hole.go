package check

import (
	"fmt"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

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
		next     ids.Position
		below    *history.Op
		doubtful int
		lost     = newLosses(s)
	)
	for _, g := range s.grants {
		from := s.PositionFrom(g.first)
		switch {
		case from <= next || advancedTo[from] || lost.explain(below, g, next, from):
		case s.unanswered > 0 || !s.run.Complete:
			doubtful++
		default:
			evidence := []*history.Op{below, g.op}
			if below == nil {
				evidence = evidence[1:]
			}
			s.breach("no-hole", func() string {
				return fmt.Sprintf("nobody got %s, though every request was answered and %s",
					span(s.Value(next), s.Value(from-1)), s.got(g.op))
			}, evidence...)
		}
		if to := from + ids.Position(g.op.Count); to > next {
			next, below = to, g.op
		}
	}
	if doubtful > 0 {
		s.result.doubt("sequence %q has holes (%d) that may belong to requests left without an answer (%d recorded)",
			s.Name, doubtful, s.unanswered)
	}
}
