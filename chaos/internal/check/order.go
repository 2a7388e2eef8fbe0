package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// realTimeOrder checks that a request which starts after another has returned gets
// higher IDs. A replaced site knows nothing of its standby, so its grants are compared only
// with each other. Those of the standby are compared with all.
func realTimeOrder(s *counter) {
	var all, old orderScan
	for i := range slices.Backward(s.grants) {
		if g := &s.grants[i]; replaced(s.run, g.op) {
			old.visit(s, "real-time-order", g)
			all.note(g)
		} else {
			all.visit(s, "real-time-order", g)
		}
	}
}

// orderScan finds grants that break real-time order. It visits grants from the highest
// ID down, and keeps the one that ended earliest. One comparison for each grant is then
// enough: if any higher grant ended before it began, the earliest did.
type orderScan struct{ earliest *grant }

func (w *orderScan) visit(s *counter, rule string, g *grant) {
	higher := w.earliest
	// Equal times do not say which call came first, and equal IDs are left to
	// noOverlap.
	if higher != nil && higher.end < g.start && higher.first > g.first {
		s.violation(rule, func() string {
			return fmt.Sprintf("%s, and in a call that began %v after that returned, %s",
				s.got(higher.op), g.op.Start-higher.end, s.got(g.op))
		}, higher.op, g.op)
	}
	w.note(g)
}

func (w *orderScan) note(g *grant) {
	if w.earliest == nil || g.end < w.earliest.end {
		w.earliest = g
	}
}

// rising checks real-time order among the Next calls of each client that promises
// rising IDs.
func rising(s *counter) {
	scans := map[uint16]orderScan{}
	for i, g := range slices.Backward(s.grants) {
		if g.op.Call == history.Next && s.risesFor(s.run.Clients[g.op.Client]) {
			scan := scans[g.op.Client]
			scan.visit(s, "rising", &s.grants[i])
			scans[g.op.Client] = scan
		}
	}
}

// risesFor reports whether c promises rising IDs on this sequence.
func (s *sequence) risesFor(c history.Client) bool {
	if s.Kind == ids.Snowflake {
		// An unbuffered client's IDs are minted by several nodes, each with its own
		// clock. Under the bits policy, IDs follow the clock when it goes back.
		return c.Rising && c.Buffered && s.Snowflake.ClockPolicy != ids.ClockBits
	}
	return c.Rising && s.Kind == ids.Counter
}

// advanceHolds checks that a request which starts after an advance has succeeded gets
// no ID below the advance's target. An advance on a standby does not bind the replaced site.
func advanceHolds(s *counter) {
	advances := slices.DeleteFunc(slices.Clone(s.advances), func(op *history.Op) bool { return op.Outcome != history.OK })
	slices.SortFunc(advances, func(a, b *history.Op) int { return cmp.Compare(b.First, a.First) })

	// Grants and advances are visited from the highest down. Of the advances whose
	// target is above g, earliest is the one that ended first, and earliestOld the same
	// for a replaced site.
	var earliest, earliestOld *history.Op
	for _, g := range slices.Backward(s.grants) {
		for ; len(advances) > 0 && advances[0].First > g.first; advances = advances[1:] {
			if earliest == nil || advances[0].End < earliest.End {
				earliest = advances[0]
			}
			if replaced(s.run, advances[0]) && (earliestOld == nil || advances[0].End < earliestOld.End) {
				earliestOld = advances[0]
			}
		}
		binding := earliest
		if replaced(s.run, g.op) {
			binding = earliestOld
		}
		if binding != nil && binding.End < g.start {
			s.violation("advance", func() string {
				return fmt.Sprintf("%s advanced the sequence to %d, and in a call that began %v after that returned, %s",
					s.client(binding), binding.First, g.op.Start-binding.End, s.got(g.op))
			}, binding, g.op)
		}
	}
}
