package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

func newLookup(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lookup NAME KEY",
		Short:   "Print the range that a request key was given",
		Long:    "Print the range that a request key of a gapless sequence was given. It takes no IDs.",
		Example: "  idraft lookup invoices order-1042",
		Args:    sequenceArguments("KEY"),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if err := ids.CheckKey(args[1]); err != nil {
			return usageError{err}
		}
		found, err := c.Sequence(args[0]).Lookup(ctx, args[1])
		if err != nil {
			return err
		}
		return r.printRange(found)
	})
	return cmd
}
