// Package check judges a history.
package check

import "github.com/idraft/idraft/chaos/internal/history"

// History judges h. It may reorder h.Ops.
func History(h *history.History) Result {
	return Result{Verdict: Inconclusive, Seed: h.Seed, Doubts: []string{"no rule was checked"}}
}
