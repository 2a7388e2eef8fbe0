package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// realTimeOrder: a request that starts after another has returned gets higher IDs.
func realTimeOrder(s *sequence) {
	var w orderScan
	for i := range slices.Backward(s.grants) {
		w.visit(s, "real-time-order", &s.grants[i])
	}
}

// witness is shown grants from the highest down, and keeps the one that ended
// first: if any higher grant ended before a request began, that one did.
type orderScan struct{ earliest *grant }

func (w *orderScan) visit(s *sequence, rule string, g *grant) {
	higher := w.earliest
	// Equal times do not say which came first, and equal IDs are an overlap.
	if higher != nil && higher.end < g.start && higher.first > g.first {
		s.violation(rule, func() string {
			return fmt.Sprintf("%s, and in a call that began %v after that returned, %s",
				s.got(higher.op), g.op.Start-higher.end, s.got(g.op))
		}, higher.op, g.op)
	}
	if higher == nil || g.end < higher.end {
		w.earliest = g
	}
}

// rising: real-time order holds among the Next calls of a client that promises it.
func rising(s *sequence) {
	scans := make([]orderScan, len(s.run.Clients))
	for i, g := range slices.Backward(s.grants) {
		if g.op.Call == history.Next && s.risesFor(s.run.Clients[g.op.Client]) {
			scans[g.op.Client].visit(s, "rising", &s.grants[i])
		}
	}
}

func (s *sequence) risesFor(c history.Client) bool {
	if s.Kind == ids.Snowflake {
		// An unbuffered client's IDs come from the minters of several nodes.
		return c.Rising && c.Buffered && s.Snowflake.ClockPolicy != ids.ClockBits
	}
	return c.Rising && s.Kind == ids.Counter
}

// advanceHolds: a request that starts after an advance has returned gets at least its ID.
func advanceHolds(s *sequence) {
	var advances []*history.Op
	for i := range s.ops {
		if op := &s.ops[i]; op.Call == history.Advance && op.Outcome == history.OK {
			advances = append(advances, op)
		}
	}
	slices.SortFunc(advances, func(a, b *history.Op) int { return cmp.Compare(b.First, a.First) })

	// Of the advances to above g, earliest is the one that ended first.
	var earliest *history.Op
	for _, g := range slices.Backward(s.grants) {
		for ; len(advances) > 0 && advances[0].First > g.first; advances = advances[1:] {
			if earliest == nil || advances[0].End < earliest.End {
				earliest = advances[0]
			}
		}
		if earliest != nil && earliest.End < g.start {
			s.violation("advance", func() string {
				return fmt.Sprintf("%s advanced the sequence to %d, and in a call that began %v after that returned, %s",
					s.client(earliest), earliest.First, g.op.Start-earliest.End, s.got(g.op))
			}, earliest, g.op)
		}
	}
}
