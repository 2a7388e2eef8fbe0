package main

import (
	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/operate"
)

func newClusterClearAlarm(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear-alarm",
		Short: "Clear the alarm that a client has raised",
		Long: `Clear the alarm that a client raises when it has seen more of a sequence than the
cluster has issued. 'idraft status' shows the alarm, and what to do first.

A client that is still ahead raises it again: advance the sequence, or restart a
client that got its IDs from another cluster. It works without a leader.`,
		Example: "  idraft cluster clear-alarm",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		alarm, err := operate.ClearAlarm(cmd.Context(), r.config)
		if err != nil {
			return invalidAsUsage(err)
		}
		if alarm == nil {
			p.notef("There is no alarm; nothing changed.")
		} else {
			p.notef("Cleared the alarm that token %q raised on sequence %q.", alarm.GetToken(), alarm.GetSequence())
		}
		return r.print(map[string]bool{"cleared": alarm != nil}, func(table) {})
	}
	return cmd
}

func newClusterOpen(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "open",
		Short: "Let members run without tokens again",
		Long: `Make the cluster forget that it requires tokens.

Once all members have run with --admin-token-file, the cluster remembers it, and a
member that starts without the file refuses callers that have no stored token.
After this command, such a member lets every caller do everything in the cluster,
which includes making admin tokens. Members that have the file go on checking tokens.

The cluster requires tokens again once a member has run without the file, and then
all have it. It works without a leader.`,
		Example: "  idraft cluster open --token-file admin-token",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	confirm := addConfirmation(p, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := confirm(cmd.Context(), "let anyone who reaches a member without --admin-token-file do everything"); err != nil {
			return err
		}
		required, err := operate.OpenCluster(cmd.Context(), r.config)
		if err != nil {
			return invalidAsUsage(err)
		}
		if required {
			p.notef("The cluster is open: a member without --admin-token-file takes every caller for an admin.")
		} else {
			p.notef("The cluster does not require tokens; nothing changed.")
		}
		return r.print(map[string]bool{"opened": required}, func(table) {})
	}
	return cmd
}
