package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/operate"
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
It also shows a halt or an alarm that any listed node reports, two leaders in one
term, and endpoints that belong to two clusters or to a cluster and its copy.

With --check it exits with 1, and says why, on any of those, on an empty node, and
if there is no quorum or no spare voter. A cluster of one or two never has a spare.
A problem with the archive is shown, but does not fail the check.

LAG is how many log entries a member is behind the most advanced one.
COMMANDS is the newest version of log commands that the member understands.
CLOCK is how far a member's clock is ahead of the median of the voters' clocks.`,
		Example: `  idraft status --endpoints 127.0.0.1:7400,127.0.0.1:7410 -o json
  idraft status --check >/dev/null    # for a script or a monitor`,
		Args: arguments(),
	}
	r := addRemote(p, cmd)
	check := cmd.Flags().Bool("check", false, "exit with 1 if the cluster is halted, alarmed, without a quorum or without a spare voter")
	setScope(cmd.Flag("check"), oneCommand)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		best, answers, err := operate.Survey(cmd.Context(), r.config)
		if err != nil {
			return invalidAsUsage(err)
		}
		var all []view.Answer
		for _, a := range answers {
			all = append(all, view.Answer(a))
		}
		result := struct {
			view.Status
			FailedChecks []string `json:"failed_checks,omitempty"`
		}{Status: view.NewSurvey(best, all)}
		if *check {
			result.FailedChecks = failedChecks(result.Status)
		}
		if err := r.print(result, func(t table) { statusTable(t, result.Status) }); err != nil || result.FailedChecks == nil {
			return err
		}
		for _, reason := range result.FailedChecks {
			p.notef("idraft: the check failed. %s", reason)
		}
		return exitCode(exitFailure)
	}
	return cmd
}

const emptyAdvice = `To form a new one, whose sequences start from nothing, start every node and run:
  idraft cluster init --endpoints A,B,C
To go on from a cluster that is lost, never run init, but one of:
  idraft archive restore URL --endpoints A,B,C
  idraft snapshot restore FILE --endpoints A,B,C
To add it to a cluster that runs:
  idraft member add ENDPOINT --endpoints A,B,C
If it was a member and has lost its data:
  idraft member replace NAME ENDPOINT --endpoints A,B,C`

const guardAdvice = `The restore guard is set: a restore or a resume may have lost sequences, so a new
one needs --start. Once those are created again, run: idraft snapshot lift-guard`

const recoveryAdvice = `First try to bring members back: start them on their own data, and check the
network between them. Nothing is lost that way. Only if they are gone for good:
  1. Stop all nodes, and never start them on their old data again.
  2. On the most advanced survivor (%s, of those that answer), run:
       idraft snapshot save FILE --data DIR
  3. Start nodes on empty directories.
  4. Form a new cluster. Without --skip, this only suggests one:
       idraft snapshot restore FILE --endpoints A,B,C --skip N`

const archiveRecoveryAdvice = `First try to bring members back: start them on their own data, and check the
network between them. Nothing is lost that way. Only if they are gone for good:
  1. Stop all nodes.
  2. Start nodes on empty directories.
  3. Form a new cluster from the archive, which needs no skip:
       idraft archive restore URL --endpoints A,B,C`

// statusTable puts the gravest news last, where a terminal still shows it.
func statusTable(t table, status view.Status) {
	if status.Cluster == "" {
		t.row("Node " + status.Node + " is empty: it belongs to no cluster.")
		t.row(emptyAdvice)
	} else {
		clusterTable(t, status)
	}
	endpointNotes(t, status)
	archiveTrouble(t, status)
	if names := status.Rewound(); names != nil && status.Halt == nil {
		advise(t, "REWOUND: "+strings.Join(names, ", ")+". A member that has lost entries it once stored has no vote until it is caught up.",
			status.RewoundSteps())
	}
	for _, conflict := range status.Conflicts {
		advise(t, "CONFLICT: "+conflict, nil)
	}
	if a := status.Alarm; a != nil {
		advise(t, fmt.Sprintf("ALARM: a client with token %q has seen more of sequence %q than the cluster has issued.\n%s",
			a.Token, a.Sequence, origin(a.Member, a.Time, a.Endpoint)), a.Steps)
	}
	if h := status.Halt; h != nil {
		until := "until an admin resumes the cluster; see docs/halts.md"
		if h.ByArchive {
			until = "unless an admin adopts the archive; see docs/archive.md"
		}
		advise(t, fmt.Sprintf("HALTED: %s\n%s No ID is issued %s.", printable(h.Cause), origin(h.Member, h.Time, h.Endpoint), until), h.Steps)
	}
}

func advise(t table, news string, steps []string) {
	t.row()
	t.row(news)
	for i, step := range steps {
		t.row(fmt.Sprintf("  %d. %s", i+1, step))
	}
}

func origin(member string, at time.Time, endpoint string) string {
	text := fmt.Sprintf("Found by %s at %s", printable(member), at.UTC().Format(time.RFC3339))
	if endpoint != "" {
		text += ", says " + endpoint
	}
	return text + "."
}

// printable replaces the characters of text that a terminal would act on.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || unicode.Is(unicode.Join_Control, r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func clusterTable(t table, status view.Status) {
	t.row("Cluster " + status.Cluster + ", as " + status.Node + " sees it")
	if status.Problem != "" {
		t.row("Problem: " + printable(status.Problem))
	}
	if len(status.Members) == 0 {
		return
	}
	t.row()
	memberTable(t, status.Members)
	t.row()
	for _, m := range status.Members {
		if m.Problem != "" && m.Problem != status.Problem {
			t.row(m.Name + ": " + printable(m.Problem))
		}
	}
	if status.CommandVersion > 0 {
		t.row(fmt.Sprintf("Command version in use: %d", status.CommandVersion))
	}
	if a := status.Archive; a != nil {
		t.row("Archive: " + printable(a.URL))
		t.row("  Newest record: " + newestRecord(a))
		t.row("  Least headroom: " + leastHeadroom(a))
	}
	if status.TokensRequired {
		t.row("Tokens are required, even on a member without --admin-token-file.")
	}
	if status.Guarded {
		t.row(guardAdvice)
	}
	if status.Quorum != nil {
		t.row(quorumSummary(status))
	}
}

// endpointNotes shows the problems of listed endpoints that the members' rows have not
// shown. A halt or an alarm on an endpoint that gave no status would be missed, so its
// silence is worth a line.
func endpointNotes(t table, status view.Status) {
	for _, e := range status.Endpoints {
		shown := slices.ContainsFunc(status.Members, func(m view.Member) bool {
			return m.Problem == e.Problem || m.Endpoint == e.Endpoint && m.Role == "unreachable" && e.Node == ""
		})
		switch {
		case e.Problem == "" || e.Problem == status.Problem || shown:
		case e.Node == "":
			t.row("No status from " + e.Endpoint + ": " + printable(strings.TrimPrefix(e.Problem, e.Endpoint+": ")))
		default:
			t.row(e.Node + " at " + e.Endpoint + ": " + printable(e.Problem))
		}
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

func quorumSummary(status view.Status) string {
	q, members := status.Quorum, status.Members
	count := fmt.Sprintf("Voters ready: %d of %d, with %d needed. ", q.Ready, q.Voters, q.Needed)
	switch {
	case status.Halt != nil, q.Ready < q.Needed && status.Rewound() != nil:
		// These have steps of their own. A restore from a survivor could pick one that has
		// lost history.
		return strings.TrimSpace(count)
	case q.Lost && status.Archive != nil:
		return count + "The quorum is lost.\n\n" + archiveRecoveryAdvice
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
	switch {
	case m.Rewound:
		return "rewound"
	case m.Stalled:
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
