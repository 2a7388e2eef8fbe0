package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/operate"
)

func newMemberRemove(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a member",
		Long: `Remove the member with this name or id, whether it runs or not.

It is refused if the members that remain would have no quorum. Stop the node
afterwards, and delete its data.`,
		Example: "  idraft member remove n4",
		Args:    arguments("NAME"),
	}
	r := addMemberRemote(p, cmd, changeTimeout)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), r.config.Timeout)
		defer cancel()
		name := args[0]
		// Asked first, since the one listed node may be the one that leaves.
		before, err := bestStatus(ctx, r.config)
		if err != nil {
			return err
		}
		if err := operate.RemoveMember(ctx, r.config, name); err != nil {
			return err
		}
		p.notef("Removed %s. Stop that node, delete its data, and take it out of the endpoints of your clients.", name)
		warnIfEven(p, votersBesides(before, name))
		return r.print(map[string]string{"removed": name}, func(table) {})
	}
	return cmd
}
