package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
)

func newArchiveRestore(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore URL --endpoints A,B,C",
		Short: "Form a new cluster from an archive and empty nodes",
		Long: `Form a new cluster from an archive and empty nodes, and wait until it issues IDs.

Every sequence goes on from its ceiling, so no skip is needed. The nodes read the
archive with their own credentials, and the new cluster goes on storing records there.

The restore takes the archive over: the old cluster halts when it sees that, and
cannot pass its ceilings if it does not. So never use this for a staging copy: make
that with 'idraft snapshot restore'. If the old cluster still answers, the restore
warns, and at a terminal it asks whether to go on.

A gapless sequence has no ceiling. It is held until it is given the next ID from your
books: here with --next or --next-file, or later with 'idraft sequence advance'.
With series, that frees one series, and 'idraft sequence release' all the others.

An archive that was disabled needs --skip, and so does --record. Run this without
--skip to get a suggested number.

If the restore is interrupted, run the same command again to finish it.`,
		Example: `  idraft archive restore s3://backups/idraft --endpoints n1:7400,n2:7400,n3:7400 \
      --next-file invoices.csv`,
		Args: arguments("URL"),
	}
	r := addRemoteWith(p, cmd, client.Config{Timeout: resumeTimeout})
	require(cmd, "endpoints")
	readOptions := addArchiveRecovery(cmd)
	precautions := addPrecautions(p, cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := readOptions()
		if err != nil {
			return err
		}
		options.Precautions = *precautions
		restored, err := operate.RestoreArchive(cmd.Context(), r.config, args[0], options)
		if err != nil {
			return explainSkipNeeded(err)
		}
		adviseAfterArchiveRestore(p, restored)
		return r.printRecovery(restoreResult{newRecoveryResult(restored), restored.Already})
	}
	return cmd
}

// addArchiveRecovery adds the flags that restore and adopt share, and returns a function that
// reads them.
func addArchiveRecovery(cmd *cobra.Command) func() (operate.ArchiveRecovery, error) {
	readSkips := addSkips(cmd)
	var record int64
	setScope(cmd.Flags().VarPF(number(&record, 1), "record", "",
		"go on from record `N` instead of the newest, if that is damaged; needs --skip"), noVariable)
	return func() (operate.ArchiveRecovery, error) {
		skips, err := readSkips()
		return operate.ArchiveRecovery{Skips: skips, Record: uint64(record)}, err
	}
}

// explainSkipNeeded turns a refusal for want of a skip into a usage error that suggests one.
func explainSkipNeeded(err error) error {
	needed, ok := errors.AsType[*operate.SkipNeededError](err)
	if !ok {
		return err
	}
	return usagef(`--skip is required, and nothing was changed: %s.
IDs may have been issued above these ceilings, which a recovery without a skip would
issue again. Too high a skip only leaves a gap.

%s`, strings.TrimSuffix(needed.Reason, "."), suggestSkipsFor(needed.Sequences, true))
}

// describeRecord names the newest record that a recovery has read.
func describeRecord(r operate.Restored) string {
	made := r.Contents.GetRecordTime().AsTime()
	return fmt.Sprintf("record %d, made %v ago at %s", r.Contents.GetRecord(), view.NewSpan(time.Since(made)), made.Format(time.RFC3339))
}

func adviseAfterArchiveRestore(p *process, r operate.Restored) {
	if r.Already {
		p.notef("These nodes were already restored from this archive; nothing changed. It is at %s.", describeRecord(r))
		noteHeld(p, "are", r)
		return
	}
	p.notef("The cluster is restored from %s, and serves.", describeRecord(r))
	if r.Complete() {
		p.notef("- The old cluster halts when it sees the takeover, and cannot pass its ceilings. Stop its nodes all the\n" +
			"  same, since it may be cut off from the archive, and its gapless sequences have no ceiling.")
	} else {
		p.notef("- The old cluster must stay stopped: its nodes could issue the same IDs. Erase their directories.")
		p.notef("- Restart any Go client or agent that is still running: its buffer may reach past the skip.")
	}
	adviseAfterTakeover(p, r)
}

// adviseAfterTakeover says what holds after a restore from an archive and an adoption alike.
func adviseAfterTakeover(p *process, r operate.Restored) {
	noteHeld(p, "are", r)
	if r.Gapless > 0 {
		p.notef("- Request keys first used after that record may be forgotten, and a retry of one gets new IDs.")
	}
	noteGapped(p, r)
	noteExhaustedByJump(p, r)
	if r.Complete() {
		return
	}
	if !r.LeasesWaitUntil.IsZero() {
		p.notef("- Snowflake leases wait for the earlier ones to end, until %s at least.",
			r.LeasesWaitUntil.UTC().Add(time.Second-1).Format(time.RFC3339))
	}
	p.notef("- Repeat every raise (advance, import, Redis SET) and token revocation made after that record.")
	p.notef("- Sequences made since then are unknown, so a guard lets only an admin create one, with --start.\n" +
		"  Create each again above its old IDs, then run: idraft snapshot lift-guard")
}

func noteGapped(p *process, r operate.Restored) {
	if r.Gapped > 0 {
		p.notef("- A skip by name leaves a gap in %d of the gapless sequences, for good.", r.Gapped)
	}
}

func newArchiveAdopt(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt",
		Short: "Declare this cluster to be the one that its archive belongs to",
		Long: `Declare this cluster to be the one that its archive belongs to, and wait until it
issues IDs. It is for a cluster that has halted on a record that it never planned, as
after all its disks were put back, and for one whose addresses have all changed.

It is a restore in place: every sequence goes on from its highest ceiling, with no
skip. Any other cluster that uses the archive halts, so never run this on a copy, or
on a cluster that a restore has replaced for good.

A gapless sequence has no ceiling. It is held until it is given the next ID from your
books: here with --next or --next-file, or later with 'idraft sequence advance'.
With series, that frees one series, and 'idraft sequence release' all the others.

First start every member that still has its disk; a majority must answer.
If the cluster requires tokens, use that of --admin-token-file.`,
		Example: "  idraft archive adopt --next-file invoices.csv",
		Args:    arguments(),
	}
	r := addArchiveRemote(p, cmd, resumeTimeout)
	readOptions := addArchiveRecovery(cmd)
	confirm := addConfirmation(p, cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := readOptions()
		if err != nil {
			return err
		}
		adopted, err := operate.AdoptArchive(cmd.Context(), r.config, options, func(plan operate.ResumePlan) error {
			describeAdoption(p, plan)
			return confirm(cmd.Context(), "adopt the archive")
		})
		if err != nil {
			return explainSkipNeeded(err)
		}
		p.notef("The cluster has adopted the archive as of %s, and serves.", describeRecord(adopted.Restored))
		p.notef("- If disks were put back, look for duplicates in your data: IDs may have been repeated before the halt.")
		adviseAfterTakeover(p, adopted.Restored)
		return r.printRecovery(newResumeResult(adopted))
	}
	return cmd
}

// describeAdoption says what an adoption would do. Marks never fall, so none of it can be undone.
func describeAdoption(p *process, plan operate.ResumePlan) {
	effects := plan.Effects
	p.notef("Each sequence goes on from its highest ceiling on %s or in the archive's %s.", strings.Join(plan.Merged, ", "), describeRecord(effects))
	p.notef("- Any other cluster that uses %s halts.", printable(effects.Contents.GetUrl()))
	p.notef("- The members will be %s.", strings.Join(plan.Members, ", "))
	noteHeld(p, "will be", effects)
	noteGapped(p, effects)
	noteExhaustedByJump(p, effects)
	if len(plan.Missing) > 0 {
		p.warn([]string{"there is no word from " + strings.Join(plan.Missing, ", ") + ". Start every member that still has its disk."})
	}
	p.warn(plan.Warnings)
}
