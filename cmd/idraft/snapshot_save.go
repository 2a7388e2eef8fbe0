package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/operate"
)

func newSnapshotSave(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save FILE",
		Short: "Write a backup of a running cluster, or of a stopped node",
		Long: `Write a backup of a running cluster, or with --data of a stopped node.

FILE is replaced only by a backup that is whole and checked. It holds scrambling
keys and the hashes of tokens, so only its owner may read it.`,
		Example: `  idraft snapshot save idraft.backup
  idraft snapshot save survivor.backup --data /var/lib/idraft`,
		Args: arguments("FILE"),
	}
	r := addRemote(p, cmd)
	dataDir := cmd.Flags().String("data", "", "read the `DIR` of a stopped node, and call no cluster")
	// IDRAFT_DATA is likely to be exported for serve.
	setReach(cmd.Flag("data"), oneCommand)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		stopped := cmd.Flags().Changed("data")
		if stopped && *dataDir == "" {
			return usagef("--data is empty: name the directory of a stopped node")
		}
		line := progressLine{p: p, shown: time.Now()}
		progress := func(bytes int64) { line.show("Saving: %.1f MB", float64(bytes)/1e6) }
		var backup fsm.Backup
		if stopped {
			backup, err = operate.SaveStoppedBackup(cmd.Context(), *dataDir, args[0], progress)
		} else {
			backup, err = operate.SaveBackup(cmd.Context(), r.config, args[0], progress)
		}
		line.clear()
		if err != nil {
			return err
		}
		p.notef("Saved %s. It holds secrets: keep it private, and away from the nodes' disks.", args[0])
		if stopped {
			p.notef("This node may have lagged behind the cluster, so a restore still needs a skip.")
		}
		result := newBackupView(backup)
		return r.print(result, result.rows)
	}
	return cmd
}

// backupView is what is printed of any backup.
type backupView struct {
	Time    time.Time `json:"time"`
	Cluster string    `json:"cluster"`
	Release string    `json:"release"`
	Index   uint64    `json:"index"`
	Tokens  int       `json:"tokens"`
	Digest  string    `json:"digest"`
}

func newBackupView(b fsm.Backup) backupView {
	return backupView{b.Time.UTC(), b.Cluster, b.Release, b.Index, b.Tokens, b.Digest}
}

func (v backupView) rows(t table) {
	t.row("Time", v.Time.Format(time.RFC3339))
	t.row("Cluster", v.Cluster)
	t.row("Release", v.Release)
	t.row("Log index", v.Index)
	t.row("Tokens", v.Tokens)
	t.row("Digest", v.Digest)
}
