package check

import (
	"fmt"
	"slices"
)

// realTimeOrder: a request that starts after another has returned gets higher IDs.
func realTimeOrder(s *sequence) {
	var w witness
	for i := range slices.Backward(s.grants) {
		w.visit(s, "real-time-order", &s.grants[i])
	}
}

// witness is shown grants from the highest down, and keeps the one that ended
// first: if any higher grant ended before a request began, that one did.
type witness struct{ earliest *grant }

func (w *witness) visit(s *sequence, rule string, g *grant) {
	higher := w.earliest
	// Equal times do not say which came first, and equal IDs are an overlap.
	if higher != nil && higher.end < g.start && higher.first > g.first {
		s.breach(rule, func() string {
			return fmt.Sprintf("%s, and in a call that began %v after that returned, %s",
				s.got(higher.op), g.op.Start-higher.end, s.got(g.op))
		}, higher.op, g.op)
	}
	if higher == nil || g.end < higher.end {
		w.earliest = g
	}
}
