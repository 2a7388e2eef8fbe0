package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newToken(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "token",
		Short:   "Give and take away the right to call the cluster",
		Example: "  idraft token create shop --role allocate --sequences 'shop.*' > shop.token",
	}, newTokenCreate(p), newTokenList(p), newTokenRevoke(p))
}

func newTokenRevoke(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Stop a token",
		Long: `Stop a token. Within 5 seconds no node accepts it. IDs and leases that its
holders have already taken stay theirs.`,
		Example: "  idraft token revoke shop",
		Args:    arguments("NAME"),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		reply, err := admin(c).RevokeToken(ctx, &idraftv1.RevokeTokenRequest{Name: name})
		if err != nil {
			return err
		}
		if !reply.GetFound() {
			return fmt.Errorf("there is no token %q, or it is already revoked: see 'idraft token list'", name)
		}
		p.notef("Revoked token %q. Within 5 seconds no node accepts it.", name)
		return r.print(map[string]string{"revoked": name}, func(table) {})
	})
	return cmd
}
