package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newToken(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "token",
		Short:   "Create, list and revoke access tokens",
		Example: "  idraft token create shop --role allocate --sequences 'shop.*' > shop.token",
	}, newTokenCreate(p), newTokenList(p), newTokenRevoke(p))
}

const (
	roleAllocate = "allocate"
	roleAdmin    = "admin"
)

func newTokenCreate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME --role allocate|admin",
		Short: "Create a token and print its secret",
		Long: `Create a token and print its secret. The cluster keeps only a hash, so the secret
cannot be shown again.

A token with the role allocate may take IDs from the sequences that match
--sequences. One with the role admin may do everything. In a pattern, * matches any
text, and a backslash escapes the next character.`,
		Example: "  idraft token create shop --role allocate --sequences 'shop.*,orders' > shop.token",
		Args:    arguments("NAME"),
	}
	r := addRemote(p, cmd)
	var role string
	token := &idraftv1.Token{}
	addChoice(cmd, &role, "role", "", "what the token may do", roleAllocate, roleAdmin)
	cmd.Flags().Var(commaList{&token.Sequences}, "sequences", "let it take IDs only from the sequences that match `PATTERN,...` (default all)")
	cmd.Flags().Var(number(&token.Rate, 0), "rate", "the most IDs per second that it may take through each node, or 0 for no limit")
	for _, name := range []string{"role", "sequences", "rate"} {
		setScope(cmd.Flag(name), oneCommand)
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
		secret := auth.NewSecret()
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

type tokenView struct {
	Name       string    `json:"name"`
	Role       string    `json:"role"`
	Sequences  []string  `json:"sequences"`
	Rate       int64     `json:"rate"`
	CreateTime time.Time `json:"create_time,omitzero"`
	Secret     string    `json:"secret,omitempty"`
}

func newTokenView(t *idraftv1.Token) tokenView {
	v := tokenView{
		Name:      t.GetName(),
		Role:      strings.ToLower(strings.TrimPrefix(t.GetRole().String(), "TOKEN_ROLE_")),
		Sequences: append([]string{}, t.GetSequences()...),
		Rate:      t.GetRate(),
	}
	if created := t.GetCreateTime(); created != nil {
		v.CreateTime = created.AsTime().Truncate(time.Second)
	}
	return v
}

func newTokenList(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the tokens, without their secrets",
		Long:    "List the tokens, without their secrets. The token in the nodes' --admin-token-file is not listed.",
		Example: "  idraft token list -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		all := []tokenView{}
		err := operate.EachToken(ctx, admin(c), func(t *idraftv1.Token) { all = append(all, newTokenView(t)) })
		if err != nil {
			return err
		}
		if len(all) == 0 {
			p.notef("There are no tokens. Make one with: idraft token create NAME --role allocate")
		}
		return r.print(map[string][]tokenView{"tokens": all}, func(t table) {
			t.row("NAME", "ROLE", "SEQUENCES", "RATE", "CREATED")
			for _, v := range all {
				rate := any("-")
				if v.Rate > 0 {
					rate = v.Rate
				}
				t.row(v.Name, v.Role, cmp.Or(strings.Join(v.Sequences, ","), "-"), rate, v.CreateTime.Format(time.RFC3339))
			}
		})
	})
	return cmd
}

func newTokenRevoke(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a token",
		Long: `Revoke a token. Within 5 seconds, no node accepts it any more. IDs and Snowflake
leases that were already taken with it stay valid.`,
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
