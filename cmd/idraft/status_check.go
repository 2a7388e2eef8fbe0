package main

import (
	"fmt"

	"github.com/idraft/idraft/internal/view"
)

// failedChecks returns why `status --check` fails, or nothing for a cluster that serves,
// can lose a voter, and shows no sign of having lost history.
func failedChecks(status view.Status) (reasons []string) {
	if status.Halt != nil {
		reasons = append(reasons, "The cluster is halted: "+printable(status.Halt.Cause))
	}
	if a := status.Alarm; a != nil {
		reasons = append(reasons, fmt.Sprintf("A client with token %q has raised the alarm on sequence %q.", a.Token, a.Sequence))
	}
	reasons = append(reasons, status.Conflicts...)
	for _, e := range status.Endpoints {
		if e.Node != "" && e.Cluster == "" {
			reasons = append(reasons, fmt.Sprintf("Node %s at %s is empty.", e.Node, e.Endpoint))
		}
	}
	switch q := status.Quorum; {
	case status.Cluster == "" || status.Halt != nil: // said above
	case q == nil:
		reasons = append(reasons, fmt.Sprintf("There is no quorum: %s knows of no voter.", status.Node))
	case q.Ready < q.Needed:
		reasons = append(reasons, fmt.Sprintf("There is no quorum: %d of %d voters are ready, with %d needed.", q.Ready, q.Voters, q.Needed))
	case q.Voters == q.Needed:
		reasons = append(reasons, fmt.Sprintf("There is no spare voter: that takes 3 voters, and the cluster has %d. See: idraft member add", q.Voters))
	case q.Spare == 0:
		reasons = append(reasons, fmt.Sprintf("There is no spare voter: %d of %d are ready, with %d needed.", q.Ready, q.Voters, q.Needed))
	}
	return reasons
}
