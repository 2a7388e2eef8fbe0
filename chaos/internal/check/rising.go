package check

import (
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
)

// rising: real-time order holds among the Next calls of a client that promises it.
func rising(s *sequence) {
	witnesses := make([]witness, len(s.run.Clients))
	for i, g := range slices.Backward(s.grants) {
		if g.op.Call == history.Next && s.run.Clients[g.op.Client].Rising {
			witnesses[g.op.Client].visit(s, "rising", &s.grants[i])
		}
	}
}
