package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
)

func newSnapshotRestore(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE --endpoints A,B,C --skip N",
		Short: "Form a new cluster from a backup and empty nodes",
		Long: `Form a new cluster from a backup and empty nodes, and wait until it serves.

Stop every node of the old cluster first, for good. IDs may have been issued
since the backup, so each sequence must skip past them: run this without --skip
for a suggested figure. Go clients and agents that stay up keep IDs far above
those in use, so stop them too. A gapless sequence takes --next in place of a skip.

The same command finishes a restore that was cut off.`,
		Example: `  idraft snapshot restore idraft.backup --endpoints n1:7400,n2:7400,n3:7400 --skip 1000000000 \
      --skip tickets=50000 --next invoices=10452`,
		Args: arguments("FILE"),
	}
	r := addRemoteWith(p, cmd, client.Config{Timeout: formTimeout})
	require(cmd, "endpoints")
	skips := addRestoreSkips(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !skips.Given() {
			return demandSkip(args[0], time.Now())
		}
		restored, err := operate.Restore(cmd.Context(), r.config, args[0], *skips)
		if err != nil {
			return err
		}
		adviseAfterRestore(p, restored)
		result := struct {
			Cluster         string    `json:"cluster"`
			Members         int       `json:"members"`
			Sequences       int       `json:"sequences"`
			Already         bool      `json:"already"`
			LeasesWaitUntil time.Time `json:"leases_wait_until,omitzero"`
			Exhausted       []string  `json:"exhausted,omitempty"`
		}{restored.Cluster, restored.Members, restored.Sequences, restored.Already, restored.LeasesWaitUntil.UTC(), restored.Exhausted}
		return r.print(result, func(t table) {
			t.row("CLUSTER", "MEMBERS", "SEQUENCES")
			t.row(result.Cluster, result.Members, result.Sequences)
		})
	}
	return cmd
}

func adviseAfterRestore(p *process, r operate.Restored) {
	if r.Already {
		p.notef("These nodes were already restored from this backup; nothing changed.")
	} else {
		p.notef("The cluster is restored, and serves.")
	}
	p.notef("- The old cluster must stay stopped: its nodes would issue the same IDs. Erase their directories.")
	p.notef("- Restart any Go client or agent that is still running: its buffer may reach past the skip.")
	if r.Gapless > 0 {
		p.notef("- Request keys first used after the backup are forgotten, and a retry of one gets new IDs.")
	}
	if r.Gapped > 0 {
		p.notef("- The skip leaves a gap in %d of the gapless sequences. To avoid it, let no caller in, and restore\n"+
			"  onto empty nodes again with --next NAME=ID for each.", r.Gapped)
	}
	if !r.LeasesWaitUntil.IsZero() {
		p.notef("- Snowflake leases wait for those of the old cluster to end, until %s at the latest.",
			r.LeasesWaitUntil.UTC().Add(time.Second-1).Format(time.RFC3339))
	}
	for _, name := range r.Exhausted[:min(len(r.Exhausted), listedSequences)] {
		p.notef("- The skip has exhausted %q.", name)
	}
	if more := len(r.Exhausted) - listedSequences; more > 0 {
		p.notef("- It has exhausted %d more, which -o json lists.", more)
	}
	p.notef("- Take a new backup now: restoring this one again with the same skip would repeat IDs.")
	p.notef("- Repeat every raise (advance, import, Redis SET) and token revocation made after %s.", r.Backup.Time.UTC().Format(time.RFC3339))
	p.notef("- Sequences made since then are unknown, so a guard creates none without an explicit --start.\n" +
		"  Create each again above its old IDs, then run: idraft snapshot lift-guard")
}
