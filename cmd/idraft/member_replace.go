package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/operate"
)

func newMemberReplace(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replace NAME ENDPOINT",
		Short: "Put an empty node in the place of a member",
		Long: `Put the empty node at ENDPOINT in the place of the member with this name or id.

This is the cure for a member that has lost its machine or its data. The new node
may have the old one's name and addresses. Running this again is safe, and
finishes an attempt that was cut off.`,
		Example: "  idraft member replace n3 127.0.0.1:7420 --endpoints 127.0.0.1:7400,127.0.0.1:7410",
		Args:    newcomerArguments("NAME"),
	}
	r := addMemberRemote(p, cmd, catchUpTimeout)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, endpoint := args[0], args[1]
		err := followAdmission(cmd.Context(), p, r.config, endpoint, func(ctx context.Context) error {
			return operate.ReplaceMember(ctx, r.config, name, endpoint)
		})
		if err != nil {
			return err
		}
		p.notef("It has replaced the former %s. If that one still runs elsewhere, stop it.", name)
		return r.print(map[string]string{"added": endpoint, "removed": name}, func(table) {})
	}
	return cmd
}
