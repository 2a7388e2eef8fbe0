package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/view"
)

func newStatus(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the health of the cluster",
		Long: `Show the members of the cluster, as one of the listed nodes sees them, and how
many more of them can fail before it stops serving.

It works without a leader, and succeeds if any node answers. It prefers the answer
of a node that can serve, then that of any member, then that of an empty node.

LAG is how many log entries a member is behind the most advanced one.
COMMANDS is the newest version of log commands that the member understands.
CLOCK is how far a member's clock is ahead of the median of the voters' clocks.`,
		Example: "  idraft status --endpoints 127.0.0.1:7400,127.0.0.1:7410 -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answer, err := r.status(cmd.Context())
		if err != nil {
			return err
		}
		status := view.NewStatus(answer)
		return r.print(status, func(t table) { statusTable(t, status) })
	}
	return cmd
}

const emptyAdvice = `To form a new one, whose sequences start from nothing, start every node and run:
  idraft cluster init --endpoints A,B,C
To go on from a cluster that is lost, never run init, but:
  idraft snapshot restore FILE --endpoints A,B,C
To add it to a cluster that runs:
  idraft member add ENDPOINT --endpoints A,B,C
If it was a member and has lost its data:
  idraft member replace NAME ENDPOINT --endpoints A,B,C`

const guardAdvice = `The restore guard is set: sequences made after the backup are unknown, so a new
one needs --start. Once those are created again, run: idraft snapshot lift-guard`

const recoveryAdvice = `First try to bring members back: start them on their own data, and check the
network between them. Nothing is lost that way. Only if they are gone for good:
  1. Stop all nodes, and never start them on their old data again.
  2. On the most advanced survivor (%s, of those that answer), run:
       idraft snapshot save FILE --data DIR
  3. Start nodes on empty directories.
  4. Form a new cluster. Without --skip, this only suggests one:
       idraft snapshot restore FILE --endpoints A,B,C --skip N`

func statusTable(t table, status view.Status) {
	if status.Cluster == "" {
		t.row("Node " + status.Node + " is empty: it belongs to no cluster.")
		t.row(emptyAdvice)
		return
	}
	t.row("Cluster " + status.Cluster + ", as " + status.Node + " sees it")
	if status.Problem != "" {
		t.row("Problem: " + status.Problem)
	}
	if len(status.Members) == 0 {
		return
	}
	t.row()
	memberTable(t, status.Members)
	t.row()
	for _, m := range status.Members {
		if m.Problem != "" && m.Problem != status.Problem {
			t.row(m.Name + ": " + m.Problem)
		}
	}
	if status.CommandVersion > 0 {
		t.row(fmt.Sprintf("Command version in use: %d", status.CommandVersion))
	}
	if status.Guarded {
		t.row(guardAdvice)
	}
	if status.Quorum != nil {
		t.row(quorumSummary(*status.Quorum, status.Members))
	}
}

func memberTable(t table, members []view.Member) {
	t.row("NAME", "ENDPOINT", "ROLE", "READY", "TERM", "APPLIED", "LAG", "COMMANDS", "CLOCK", "RELEASE")
	for _, m := range members {
		if m.Role == "unreachable" {
			t.row(m.Name, m.Endpoint, m.Role, "-", "-", "-", "-", "-", "-", "-")
		} else {
			t.row(m.Name, m.Endpoint, m.Role, readiness(m), m.Term, m.AppliedIndex, m.Lag, m.CommandVersion, clockOffset(m), m.Release)
		}
	}
}

func quorumSummary(q view.Quorum, members []view.Member) string {
	count := fmt.Sprintf("Voters ready: %d of %d, with %d needed. ", q.Ready, q.Voters, q.Needed)
	switch {
	case q.Lost:
		return count + "The quorum is lost.\n\n" + fmt.Sprintf(recoveryAdvice, mostAdvanced(members))
	case q.Ready < q.Needed && slices.ContainsFunc(members, func(m view.Member) bool { return m.Stalled }):
		return count + "Waiting may not help: see to the members that make no progress."
	case q.Ready < q.Needed:
		return count + "Wait for an election, or for members to catch up."
	case q.Spare == 0:
		return count + "The cluster can take no more failures."
	case q.Spare == 1:
		return count + "The cluster can take 1 more failure."
	}
	return count + fmt.Sprintf("The cluster can take %d more failures.", q.Spare)
}

func mostAdvanced(members []view.Member) (name string) {
	var highest uint64
	for _, m := range members {
		if m.Role != "unreachable" && (name == "" || m.AppliedIndex > highest) {
			name, highest = m.Name, m.AppliedIndex
		}
	}
	return name
}

func readiness(m view.Member) string {
	if m.Stalled {
		return "stalled"
	}
	return yesOrNo(m.Ready)
}

func clockOffset(m view.Member) string {
	if m.ClockOffsetMillis == nil {
		return "-"
	}
	offset := time.Duration(*m.ClockOffsetMillis * float64(time.Millisecond)).Round(time.Millisecond)
	if offset > 0 {
		return "+" + offset.String()
	}
	return offset.String()
}
