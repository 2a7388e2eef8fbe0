package check

import (
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// rising: real-time order holds among the Next calls of a client that promises it.
func rising(s *sequence) {
	witnesses := make([]witness, len(s.run.Clients))
	for i, g := range slices.Backward(s.grants) {
		if g.op.Call == history.Next && s.risesFor(s.run.Clients[g.op.Client]) {
			witnesses[g.op.Client].visit(s, "rising", &s.grants[i])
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
