package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequenceAdvance(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "advance NAME --to ID",
		Short: "Skip ahead, so that the next ID granted is at least a given one",
		Long: `Skip ahead, so that the next ID granted is at least the given one.

It cannot be undone. A sequence that is already past that ID stays where it is.`,
		Example: "  idraft sequence advance orders --to 5000000",
		Args:    sequenceArguments(),
	}
	r := addRemote(p, cmd)
	var to int64
	setReach(cmd.Flags().VarPF(number(&to, 0), "to", "", "the lowest `ID` to grant from now on"), oneCommand)
	require(cmd, "to")

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		reply, err := admin(c).AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: args[0], To: to})
		if err != nil {
			return err
		}
		p.notef("The next ID granted from %q will be at least %d.", args[0], to)
		if reply.GetSequence().GetDefinition().GetMode() == idraftv1.Mode_MODE_UNIQUE {
			p.notef("Ranges that clients already hold stay valid: they may use lower IDs until those run out or they restart.")
		}
		return r.printSequence(reply.GetSequence())
	})
	return cmd
}
