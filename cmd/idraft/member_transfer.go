package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/operate"
)

func newMemberTransfer(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "transfer-leader [NAME]",
		Short: "Hand the lead to another member",
		Long: `Hand the lead to the member with this name or id, or else to a ready follower.

Calls wait for a moment and do not fail. A leader that is stopped with SIGTERM
does this by itself.`,
		Example: "  idraft member transfer-leader n2",
		Args:    arguments("[NAME]"),
	}
	r := addMemberRemote(p, cmd, changeTimeout)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), r.config.Timeout)
		defer cancel()
		var name string
		if len(args) > 0 {
			name = args[0]
		}
		leader, err := operate.TransferLeader(ctx, r.config, name)
		if err != nil {
			return err
		}
		return r.print(map[string]string{"leader": leader}, func(t table) { t.row(leader + " leads") })
	}
	return cmd
}
