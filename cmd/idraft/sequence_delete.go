package main

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequenceDelete(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Stop a sequence",
		Long: `Stop a sequence. Its definition and mark are kept, so creating it again goes on
where it left off and never repeats an ID.`,
		Example: "  idraft sequence delete orders --yes",
		Args:    sequenceArguments(),
	}
	r := addRemote(p, cmd)
	confirm := addConfirmation(p, cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		if err := confirm(ctx, fmt.Sprintf("delete sequence %q", name)); err != nil {
			return err
		}
		if _, err := admin(c).DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: name, RequestId: rand.Text()}); err != nil {
			return err
		}
		p.notef("Deleted sequence %q. Its mark is kept: creating it again goes on from there.", name)
		return r.print(map[string]string{"deleted": name}, func(table) {})
	})
	return cmd
}
