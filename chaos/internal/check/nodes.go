package check

import (
	"fmt"
	"slices"

	"github.com/idraft/idraft/chaos/internal/history"
)

// noIncident checks that no node panicked, exited by itself or refused to start again.
func noIncident(run *history.Run, r *Result) {
	for _, incident := range run.Incidents {
		r.violation("incident", "", func() string {
			return fmt.Sprintf("node %s at %v: %s", incident.Node, inMillis(incident.At), incident.Detail)
		})
	}
}

// recovered checks the rules progress and equal-state: once the faults are healed,
// every node serves and all hold the same state.
func recovered(run *history.Run, r *Result) {
	if !run.Complete {
		return // The nodes were not given their time to recover.
	}
	for _, e := range run.FinalStates {
		if !e.Served && run.External {
			r.inconclusive("%s; it may not have been brought back", describeFailure(e, "did not serve"))
		} else if !e.Served {
			r.violation("progress", "", func() string { return describeFailure(e, "did not serve") })
		}
	}
	if run.External {
		return // Other users may keep its state moving.
	}
	for _, node := range run.Nodes {
		if run.Takeover != nil && slices.Contains(run.Takeover.Replaced, node) {
			continue
		}
		if !slices.ContainsFunc(run.FinalStates, func(e history.FinalState) bool { return e.Node == node }) {
			r.violation("progress", "", func() string { return describeFailure(history.FinalState{Node: node}, "was not heard from") })
		}
	}
	var first history.FinalState
	for _, e := range run.FinalStates {
		switch {
		case e.StateHash == "":
			r.violation("equal-state", "", func() string { return describeFailure(e, "gave no state hash") })
		case first.StateHash == "":
			first = e
		case e.StateHash != first.StateHash:
			r.violation("equal-state", "", func() string {
				return fmt.Sprintf("after healing, node %s has state %s and node %s has %s",
					first.Node, first.StateHash, e.Node, e.StateHash)
			})
		}
	}
}

func describeFailure(e history.FinalState, what string) string {
	if e.Problem != "" {
		what += ": " + e.Problem
	}
	return fmt.Sprintf("after healing, node %s %s", e.Node, what)
}
