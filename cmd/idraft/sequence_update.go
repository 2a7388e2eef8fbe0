package main

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequenceUpdate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update NAME",
		Short: "Change the limits or description of a sequence",
		Long: `Change the fields that are given, and leave the others as they are.

Mode, start and increment never change, and max cannot go below a reserved ID.`,
		Example: `  idraft sequence update orders --range-size 5000 --description "Web shop orders"`,
		Args:    sequenceArguments(),
	}
	fields := addDefinition(cmd, ids.Definition{})
	cmd.Flags().VisitAll(func(field *pflag.Flag) {
		field.DefValue = "" // an update has no defaults to show
		// An IDRAFT_MAX that was meant for create must not change this sequence.
		setReach(field, oneCommand)
	})
	r := addRemote(p, cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		changes := fields.message(args[0])
		if proto.Equal(changes, &idraftv1.Definition{Name: args[0]}) {
			return usagef("nothing to change: give a field, such as --max, --range-size or --description")
		}
		reply, err := admin(c).UpdateSequence(ctx, &idraftv1.UpdateSequenceRequest{Definition: changes})
		if err != nil {
			return err
		}
		return r.printSequence(reply.GetSequence())
	})
	return cmd
}
