package main

import (
	"context"
	"fmt"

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
		Short: "Change the limits, workers or description of a sequence",
		Long: `Change the fields that are given, and leave the others as they are.

Kind, mode, start, increment, prefix and width never change, and max cannot go
below a reserved ID. A Snowflake sequence can change its workers and horizon.`,
		Example: `  idraft sequence update orders --range-size 5000 --description "Web shop orders"
  idraft sequence update events --workers 0-511`,
		Args: sequenceArguments(),
	}
	fields := addDefinition(cmd, ids.Definition{})
	leasing := addLeasing(cmd, 0)
	cmd.Flags().VisitAll(func(field *pflag.Flag) {
		field.DefValue = "" // an update has no defaults to show
		// An IDRAFT_MAX that was meant for create must not change this sequence.
		setReach(field, oneCommand)
	})
	// These are taken only so that the cluster can say why they never change.
	for _, fixed := range []string{"mode", "start", "increment"} {
		cmd.Flag(fixed).Hidden = true
	}
	r := addRemote(p, cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		changes := fields.message(args[0])
		if leasing.given() {
			layout, err := layoutOf(ctx, c, args[0])
			if err != nil {
				return err
			}
			snowflake := &idraftv1.Snowflake{}
			if err := leasing.apply(snowflake, layout); err != nil {
				return usageError{err}
			}
			changes.Kind = &idraftv1.Definition_Snowflake{Snowflake: snowflake}
		}
		if proto.Equal(changes, &idraftv1.Definition{Name: args[0]}) {
			return usagef("nothing to change: give a field, such as --max, --range-size or --description")
		}
		reply, err := admin(c).UpdateSequence(ctx, &idraftv1.UpdateSequenceRequest{Definition: changes})
		if err != nil {
			return err
		}
		p.warn(reply.GetWarnings())
		return r.printSequence(reply.GetSequence())
	})
	return cmd
}

// layoutOf returns the layout of a Snowflake sequence, which never changes.
func layoutOf(ctx context.Context, c *client.Client, name string) (ids.Layout, error) {
	d, err := definitionOf(ctx, c, name)
	if err == nil && d.Kind != ids.Snowflake {
		err = fmt.Errorf("%q is a %v sequence: only Snowflake sequences have workers and a horizon", name, d.Kind)
	}
	return d.Snowflake.Layout, err
}
