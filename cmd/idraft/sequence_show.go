package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequenceShow(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Show a sequence and when it will run out",
		Long: `Show a sequence and when it will run out.

The mark counts reserved values. It runs ahead of the IDs in use by the leader's
window and the ranges that clients hold.

For a Snowflake sequence, it also lists who holds which worker.`,
		Example: "  idraft sequence show orders",
		Args:    sequenceArguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		reply, err := admin(c).GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: args[0]})
		if err != nil {
			return err
		}
		s := view.NewSequenceInFull(reply)
		return r.print(s, func(t table) { sequenceTable(t, s) })
	})
	return cmd
}
