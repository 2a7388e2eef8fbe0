package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	roleAllocate = "allocate"
	roleAdmin    = "admin"
)

func newTokenCreate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME --role allocate|admin",
		Short: "Make a token and print its secret",
		Long: `Make a token and print its secret. The cluster keeps only a hash, so the secret
cannot be shown again.

The role allocate takes IDs from the sequences that --sequences matches, and the
role admin may do everything. In a pattern, * stands for any text and a backslash
makes the next character plain.`,
		Example: "  idraft token create shop --role allocate --sequences 'shop.*,orders' > shop.token",
		Args:    arguments("NAME"),
	}
	r := addRemote(p, cmd)
	var role string
	token := &idraftv1.Token{}
	addChoice(cmd, &role, "role", "", "what the token may do", roleAllocate, roleAdmin)
	cmd.Flags().Var(commaList{&token.Sequences}, "sequences", "`PATTERN,...` of the sequences that it may allocate from (default all)")
	cmd.Flags().Var(number(&token.Rate, 0), "rate", "most IDs a second through each node, or 0 for no limit")
	for _, name := range []string{"role", "sequences", "rate"} {
		setReach(cmd.Flag(name), oneCommand)
	}
	require(cmd, "role")

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		token.Name, token.Role = args[0], idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE
		switch {
		case role == roleAdmin && token.Sequences != nil:
			return usagef("--sequences needs --role allocate: an admin may use every sequence")
		case role == roleAdmin:
			token.Role = idraftv1.TokenRole_TOKEN_ROLE_ADMIN
		case token.Sequences == nil:
			token.Sequences = []string{"*"}
		}
		secret := newSecret()
		if _, err := admin(c).CreateToken(ctx, &idraftv1.CreateTokenRequest{Token: token, Secret: secret}); err != nil {
			return err
		}
		p.notef("Created token %q. Keep its secret: it cannot be shown again.", token.GetName())
		created := newTokenView(token)
		created.Secret = secret
		return r.print(created, func(t table) { t.row(secret) })
	})
	return cmd
}

// newSecret has 256 random bits, and a prefix by which scanners can find a leak.
func newSecret() string {
	var raw [32]byte
	_, _ = rand.Read(raw[:]) // never fails
	return "idraft_" + hex.EncodeToString(raw[:])
}
