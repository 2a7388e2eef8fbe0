package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/view"
)

func newMemberList(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the members, with their ids and addresses",
		Long:    "List the members, with their ids and addresses. It needs no leader.",
		Example: "  idraft member list -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answer, err := bestStatus(cmd.Context(), r.config)
		if err != nil {
			return err
		}
		status := view.NewStatus(answer)
		if len(status.Members) == 0 {
			return fmt.Errorf("node %s is not a member of a cluster: give --endpoints of one that is, or see idraft status", status.Node)
		}
		if status.Problem != "" {
			p.notef("This is the view of %s, which may be out of date: %s", status.Node, status.Problem)
		}
		return r.print(map[string][]view.Member{"members": status.Members}, func(t table) {
			t.row("NAME", "ROLE", "VOTER", "ENDPOINT", "PEER", "ID")
			for _, m := range status.Members {
				t.row(m.Name, m.Role, yesOrNo(m.Voter), m.Endpoint, m.PeerAddress, m.ID)
			}
		})
	}
	return cmd
}
