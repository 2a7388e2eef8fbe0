package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSnapshotLiftGuard(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lift-guard",
		Short: "Let sequences be created freely again after a restore",
		Long: `Let sequences be created freely again after a restore.

A restored cluster does not know the sequences made after its backup, and one
that was created anew would repeat its IDs. So a guard demands an explicit start,
and creates nothing automatically. Lift it once you have created those sequences
again, each above its old IDs.`,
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
