package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
)

// resumeTimeout leaves a node time to merge large states, during which it sends nothing.
const resumeTimeout = 5 * time.Minute

func newClusterResume(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume --skip N",
		Short: "Let a halted cluster serve again",
		Long: `Let a cluster serve again that has halted because disks were put back.

Each sequence goes on from the highest mark on any member, plus the skip. The skip
must cover the IDs that no member remembers. Run this without --skip to get a
suggested number. For a gapless sequence, give its exact next ID instead: with
--next, or as a row of --next-file. One with series is held, but for the series that
the file names.

With an archive, sequences go on from their ceilings plus the skip, and a gapless
one that is not named is held. A halt that the archive has caused is ended by
'idraft archive adopt' instead.

First start every member that still has its disk. A majority must answer, and one
that is missing halts the cluster again if it returns with more than the others had.
If the cluster requires tokens, use that of --admin-token-file.`,
		Example: `  idraft cluster resume
  idraft cluster resume --skip 1000000000 --skip tickets=50000 --next-file invoices.csv`,
		Args: arguments(),
	}
	r := addRemoteWith(p, cmd, client.Config{Timeout: resumeTimeout})
	readSkips := addSkips(cmd)
	confirm := addConfirmation(p, cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		skips, err := readSkips()
		if err != nil {
			return err
		}
		if !skips.Given() {
			return operate.PlanResume(cmd.Context(), r.config, func(plan operate.ResumePlan) error {
				describeResume(p, plan)
				return missingResumeSkipError(plan)
			})
		}
		resumed, err := operate.Resume(cmd.Context(), r.config, skips, func(plan operate.ResumePlan) error {
			describeResume(p, plan)
			return confirm(cmd.Context(), "resume the cluster")
		})
		if err != nil {
			return err
		}
		adviseAfterResume(p, resumed)
		return r.printRecovery(newResumeResult(resumed))
	}
	return cmd
}

// describeResume says what a resume would do. Marks never fall, so none of it can be undone.
func describeResume(p *process, plan operate.ResumePlan) {
	from := "mark"
	if plan.HasArchive {
		from = "ceiling"
	}
	p.notef("Each sequence goes on from the highest %s on %s, plus its skip.", from, strings.Join(plan.Merged, ", "))
	p.notef("- The members will be %s.", strings.Join(plan.Members, ", "))
	if gapped := plan.Effects.Gapped; gapped > 0 {
		p.notef("- The skip leaves a gap in %d of the gapless sequences, for good. To avoid it, give the next ID\n"+
			"  of each in --next or --next-file.", gapped)
	}
	noteHeld(p, "will be", plan.Effects)
	if plan.HasArchive {
		noteExhaustedByJump(p, plan.Effects)
	} else {
		noteExhausted(p, "exhausts", plan.Effects.Exhausted)
	}
	if len(plan.Missing) > 0 {
		p.warn([]string{"there is no word from " + strings.Join(plan.Missing, ", ") +
			". Start every member that still has its disk, or else the skip must also cover what only it remembers."})
	}
	p.warn(plan.Warnings)
}

func missingResumeSkipError(plan operate.ResumePlan) error {
	suggestions, err := suggestSkips(plan.Path, time.Now(), plan.HasArchive)
	if err != nil {
		return err
	}
	return usagef(`--skip is required, and nothing was changed.
The disks that were put back may have been the only ones to know of some IDs, which a
resume without a skip would issue again. Too high a skip only leaves a gap.

%s`, suggestions)
}

func adviseAfterResume(p *process, r operate.Resumed) {
	p.notef("The cluster is resumed, and serves.")
	p.notef("- Look for duplicates in your data: IDs may have been repeated before the halt.")
	p.notef("- Restart every Go client and agent: its buffer may hold IDs that another has too.")
	noteHeld(p, "are", r.Restored)
	if r.Gapless > 0 {
		p.notef("- Request keys of the lost history are forgotten, and a retry of one gets new IDs.")
	}
	if !r.LeasesWaitUntil.IsZero() {
		p.notef("- Snowflake leases wait for the earlier ones to end, until %s at the latest.",
			r.LeasesWaitUntil.UTC().Add(time.Second-1).Format(time.RFC3339))
	}
	p.notef("- Take a new backup, and repeat every raise and token revocation that may have been lost.")
	p.notef("- Sequences may have been lost too, so a guard lets only an admin create one, with --start.\n" +
		"  Create each again above its old IDs, then run: idraft snapshot lift-guard")
}
