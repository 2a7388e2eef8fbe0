package check

import (
	"fmt"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// wellFormed: a range holds at least one ID, and only values of its sequence.
func wellFormed(s *sequence) {
	for i := range s.ops {
		op := &s.ops[i]
		if op.Outcome == history.Wrong {
			s.breach("well-formed", func() string { return s.client(op) + " got an answer that a sound cluster never gives to this call" }, op)
		}
		if !drew(op) {
			continue
		}
		if flaw := s.malformed(op); flaw != "" {
			s.breach("well-formed", func() string {
				return fmt.Sprintf("%s got %d IDs from %d, a range that %s (start %d, increment %d, max %d)",
					s.client(op), op.Count, op.First, flaw, s.Start, s.Increment, s.Max)
			}, op)
		}
	}
}

// malformed says what is wrong with the range of op, if anything. The order of
// the cases keeps each from overflowing.
func (s *sequence) malformed(op *history.Op) string {
	switch {
	case op.Count < 1:
		return "is empty"
	case s.Kind == ids.Snowflake:
		if _, err := s.Snowflake.Layout.Decode(op.First); err != nil || op.Count > 1 {
			return "is not one ID of the layout"
		}
	case op.First < s.Start:
		return "begins below the start"
	case op.First > s.Max || op.Count-1 > (s.Max-op.First)/s.Increment:
		return "ends above the max"
	case (op.First-s.Start)%s.Increment != 0:
		return "lies between the values of the sequence"
	}
	return ""
}
