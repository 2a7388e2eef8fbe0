package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSnapshot(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:   "snapshot",
		Short: "Back up and restore",
		Example: `  idraft snapshot save idraft.backup
  idraft snapshot inspect idraft.backup`,
	}, newSnapshotSave(p), newSnapshotInspect(p), newSnapshotRestore(p), newSnapshotLiftGuard(p))
}

func newSnapshotSave(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save FILE",
		Short: "Write a backup of a running cluster, or of a stopped node",
		Long: `Write a backup of a running cluster to FILE. With --data, back up a stopped node.

An existing FILE is replaced only once the new backup is complete and checked.
A backup holds scrambling keys and token hashes, so only its owner can read the file.

With - as FILE, the backup goes to standard output and the summary to standard error.
It is checked as it passes, and the exit code is 0 only if it is complete, so a script
must check that. A backup that was cut short is refused by inspect and restore.
Only --data needs a disk: it rebuilds the node's state under TMPDIR.`,
		Example: `  idraft snapshot save idraft.backup
  idraft snapshot save survivor.backup --data /var/lib/idraft
  idraft snapshot save - | gzip >idraft.backup.gz`,
		Args: arguments("FILE"),
	}
	r := addRemote(p, cmd)
	dataDir := cmd.Flags().String("data", "", "back up the data `DIR` of a stopped node, instead of calling a cluster")
	// IDRAFT_DATA is likely to be exported for serve.
	setScope(cmd.Flag("data"), oneCommand)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		stopped := cmd.Flags().Changed("data")
		if stopped && *dataDir == "" {
			return usagef("--data is empty: name the directory of a stopped node")
		}
		line := progressLine{p: p, shown: time.Now()}
		progress := func(bytes int64) { line.show("Saving: %.1f MB", float64(bytes)/1e6) }
		saved := args[0]
		target := operate.ToFile(saved, progress)
		if saved == "-" {
			if p.stdoutIsTerminal {
				return usagef("a backup is binary and holds secrets, and standard output is a terminal: redirect it, or name a file")
			}
			// Standard output takes the backup, so the summary goes with the notes.
			saved, r.stdout = "the backup to standard output", p.stderr
			target = operate.ToStream(p.stdout, progress)
		}
		var backup fsm.Backup
		if stopped {
			backup, err = operate.SaveStoppedBackupTo(cmd.Context(), *dataDir, target)
		} else {
			backup, err = operate.SaveBackupTo(cmd.Context(), r.config, target)
		}
		line.clear()
		if err != nil {
			return err
		}
		p.notef("Saved %s. It holds secrets: keep it private, and away from the nodes' disks.", saved)
		if stopped {
			p.notef("This node may have lagged behind the cluster, so a restore still needs a skip. Your newest backup may\n" +
				"be further on: compare the two with `idraft snapshot inspect`, by log index if the cluster is the same.")
		}
		result := newBackupView(backup)
		return r.print(result, result.rows)
	}
	return cmd
}

// backupView is the summary of a backup that save and inspect print.
type backupView struct {
	Time    time.Time `json:"time"`
	Cluster string    `json:"cluster"`
	Release string    `json:"release"`
	Index   uint64    `json:"index"`
	Tokens  int       `json:"tokens"`
	Digest  string    `json:"digest"`
	// Endpoints is empty for a backup of the first release.
	Endpoints []string `json:"endpoints,omitempty"`
	Archive   string   `json:"archive,omitempty"`
}

func newBackupView(b fsm.Backup) backupView {
	return backupView{b.Time.UTC(), b.Cluster, b.Release, b.Index, b.Tokens, b.Digest, b.Endpoints, b.Archive}
}

func (v backupView) rows(t table) {
	t.row("Time", v.Time.Format(time.RFC3339))
	t.row("Cluster", v.Cluster)
	if len(v.Endpoints) > 0 {
		t.row("Endpoints", strings.Join(v.Endpoints, ","))
	}
	if v.Archive != "" {
		t.row("Archive", printable(v.Archive))
	}
	t.row("Release", v.Release)
	t.row("Log index", v.Index)
	t.row("Tokens", v.Tokens)
	t.row("Digest", v.Digest)
}

func newSnapshotInspect(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Check a backup and show what it holds",
		Long: `Check that a backup is intact, and show what it holds. It needs no cluster.
With - as FILE, it reads standard input.

Of two backups of the same cluster, the one with the higher log index is further on.
Log indexes of different clusters do not compare, and a restore makes a new cluster.

SUGGESTED SKIP is how many IDs a restore should skip if you ran it now. It is
estimated from the backup's age and the demand recorded in it. To allow for a later
burst it is at least a billion, or a thousandth of the IDs left if that is less.
With series, MARK is that of the fullest one, and the skip is for each.`,
		Example: "  idraft snapshot inspect idraft.backup",
		Args:    arguments("FILE"),
	}
	o := addOutput(p, cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		backup, sequences, err := inspectBackup(p, args[0])
		if err != nil {
			return err
		}
		content := struct {
			backupView
			Sequences []operate.SavedSequence `json:"sequences"`
		}{newBackupView(backup), sequences}
		return o.print(content, func(t table) {
			content.rows(t)
			t.row()
			t.row("NAME", "KIND", "MARK", "NEXT", "SUGGESTED SKIP")
			for _, s := range sequences {
				savedSequenceRow(t, s)
			}
		})
	}
	return cmd
}

func inspectBackup(p *process, path string) (fsm.Backup, []operate.SavedSequence, error) {
	switch {
	case path != "-":
		return operate.InspectBackup(path, time.Now())
	case p.terminal:
		return fsm.Backup{}, nil, usagef("- is standard input, which is a terminal: pipe a backup in, or give ./- for a file of that name")
	}
	return operate.InspectBackupFrom(p.stdin, "standard input", time.Now())
}

func savedSequenceRow(t table, s operate.SavedSequence) {
	kind := s.Kind
	if s.HasMark {
		kind = s.Mode + " " + kind
	}
	if s.Series != nil {
		kind += fmt.Sprintf(", %d series", *s.Series)
	}
	if s.Deleted {
		kind += ", deleted"
	}
	switch {
	case !s.HasMark:
		t.row(s.Name, kind, "-", "-", "-")
	case s.Next == "":
		t.row(s.Name, kind, s.Mark, "-", s.Skip)
	default:
		t.row(s.Name, kind, s.Mark, s.Next, s.Skip)
	}
}

func newSnapshotRestore(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE --endpoints A,B,C --skip N",
		Short: "Form a new cluster from a backup and empty nodes",
		Long: `Form a new cluster from a backup and empty nodes, and wait until it serves.

First stop every node of the old cluster, and never start them again. Stop Go
clients and agents too, because they buffer IDs far above those in use.

The old cluster may have issued IDs after the backup, so each sequence must skip
past them. Run this without --skip to get a suggested number. For a gapless
sequence, give its exact next ID instead: with --next, or as a row of --next-file.

A skip applies to each series, even one that the backup lacks, in the past, current
and next period. A gapless sequence with series is held instead: only the series
that --next-file names go on at once.

Before it changes anything, the restore warns if the old cluster still answers at an
address that the backup records, or if this machine's clock is far from the nodes'.
At a terminal it then asks whether to go on.

The new cluster has no archive, and leaves that of the old one alone. If there is
one, 'idraft archive restore' recovers from it with no skip.

If the restore is interrupted, run the same command again to finish it.`,
		Example: `  idraft snapshot restore idraft.backup --endpoints n1:7400,n2:7400,n3:7400 --skip 1000000000 \
      --skip tickets=50000 --next invoices=10452`,
		Args: arguments("FILE"),
	}
	r := addRemoteWith(p, cmd, client.Config{Timeout: formTimeout})
	require(cmd, "endpoints")
	readSkips := addSkips(cmd)
	precautions := addPrecautions(p, cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// The first release saved to a file named -, and restoring that goes on working.
		if _, err := os.Stat(args[0]); err != nil && args[0] == "-" {
			return usagef("a restore reads its backup more than once, so it cannot take standard input: name a file")
		}
		skips, err := readSkips()
		if err != nil {
			return err
		}
		if !skips.Given() {
			return missingSkipError(args[0], time.Now())
		}
		restored, err := operate.RestoreWith(cmd.Context(), r.config, args[0], skips, *precautions)
		if err != nil {
			return err
		}
		adviseAfterRestore(p, restored)
		if len(restored.Backup.Endpoints)+len(precautions.OldEndpoints) == 0 {
			p.notef("- This backup records no addresses, so the old cluster was not looked for; see --old-endpoints.")
		}
		result := restoreResult{newRecoveryResult(restored), restored.Already}
		result.DetachedArchive = restored.Backup.Archive
		return r.printRecovery(result)
	}
	return cmd
}

// addPrecautions adds --old-endpoints and --yes. Without a terminal the warnings are only
// printed, so that a script which restores never stops at a question.
func addPrecautions(p *process, cmd *cobra.Command) *operate.Precautions {
	caution := addCaution(p, cmd)
	precautions := &operate.Precautions{Warn: func(warnings []string) error {
		return caution(cmd.Context(), "restore in spite of this", warnings...)
	}}
	setScope(cmd.Flags().VarPF(&endpoints{list: &precautions.OldEndpoints}, "old-endpoints", "",
		"further gRPC addresses at which to look for the old cluster"), noVariable)
	return precautions
}

func adviseAfterRestore(p *process, r operate.Restored) {
	if r.Already {
		p.notef("These nodes were already restored from this backup; nothing changed.")
	} else {
		p.notef("The cluster is restored, and serves.")
	}
	p.notef("- The old cluster must stay stopped: its nodes would issue the same IDs. Erase their directories.")
	p.notef("- Restart any Go client or agent that is still running: its buffer may reach past the skip.")
	if url := r.Backup.Archive; url != "" {
		p.notef("- The archive %s is detached: this cluster stores no records, and the old\n"+
			"  one will not halt. Give it an archive of its own with: idraft archive enable URL\n"+
			"  If it replaces the old cluster, never restore that archive: it would repeat this cluster's IDs.", printable(url))
	}
	noteHeld(p, "are", r)
	if r.Gapless > 0 {
		p.notef("- Request keys first used after the backup are forgotten, and a retry of one gets new IDs.")
	}
	if r.Gapped > 0 {
		p.notef("- The skip leaves a gap in %d of the gapless sequences. To avoid it, let no caller in, and restore\n"+
			"  onto empty nodes again with the next ID of each, in --next or --next-file.", r.Gapped)
	}
	if !r.LeasesWaitUntil.IsZero() {
		p.notef("- Snowflake leases wait for those of the old cluster to end, until %s at the latest.",
			r.LeasesWaitUntil.UTC().Add(time.Second-1).Format(time.RFC3339))
	}
	noteExhausted(p, "has exhausted", r.Exhausted)
	p.notef("- Take a new backup now: restoring this one again with the same skip would repeat IDs.")
	p.notef("- Repeat every raise (advance, import, Redis SET) and token revocation made after %s.", r.Backup.Time.UTC().Format(time.RFC3339))
	p.notef("- Sequences made since then are unknown, so a guard lets only an admin create one, with --start.\n" +
		"  Create each again above its old IDs, then run: idraft snapshot lift-guard")
}

// missingSkipError returns the usage error for a restore without --skip. It suggests
// skips for the backup at path.
func missingSkipError(path string, now time.Time) error {
	backup, err := operate.ReadBackup(path, func(fsm.Sequence) {})
	if err != nil {
		return err
	}
	suggestions, err := suggestSkips(path, now, false)
	if err != nil {
		return err
	}
	return usagef(`--skip is required, and nothing was changed.
The backup is %v old. The cluster may have issued IDs since, which a restore
without a skip would issue again. Too high a skip only leaves a gap.

%s`, max(0, now.Sub(backup.Time)).Round(time.Second), suggestions)
}

func newSnapshotLiftGuard(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lift-guard",
		Short: "Lift the guard that a restore or a resume puts on creating sequences",
		Long: `Lift the guard that a restore or a resume puts on creating sequences.

A cluster that was restored or resumed does not know the sequences that were created
in the history that it lost. Creating one of them again would repeat its IDs. So until
the guard is lifted, applications create no sequence, and a new counter needs an
explicit --start. Lift it once you have recreated those sequences, each starting
above its old IDs.`,
		Example: "  idraft snapshot lift-guard",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		if _, err := admin(c).LiftGuard(ctx, new(idraftv1.LiftGuardRequest)); err != nil {
			return err
		}
		p.notef("The guard is lifted.")
		return r.print(struct {
			Guarded bool `json:"guarded"`
		}{}, func(table) {})
	})
	return cmd
}
