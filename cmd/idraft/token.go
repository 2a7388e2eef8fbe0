package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newToken(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "token",
		Short:   "Create, update, list and revoke access tokens",
		Example: "  idraft token create shop --role allocate --sequences 'shop.*' > shop.token",
	}, newTokenCreate(p), newTokenUpdate(p), newTokenList(p), newTokenRevoke(p))
}

func newTokenCreate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME --role allocate|read|manage|admin",
		Short: "Create a token and print its secret",
		Long: `Create a token and print its secret. The cluster keeps only a hash, so the secret
cannot be shown again.

` + rolesHelp + "\n\n" + sharesHelp,
		Example: `  idraft token create shop --role allocate --sequences 'shop.*,orders' > shop.token
  idraft token create shop-ci --role manage --sequences 'shop.*' > shop-ci.token
  idraft token create dashboard --role read > dashboard.token`,
		Args: arguments("NAME"),
	}
	r := addRemote(p, cmd)
	readRights := addRights(cmd, "default all")
	require(cmd, "role")

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		token, err := readRights()
		if err != nil {
			return err
		}
		if token.Name = args[0]; token.GetRole() != auth.Admin && token.Sequences == nil {
			token.Sequences = []string{"*"}
		}
		switch {
		case token.GetRole() == auth.Read, token.GetRole() == auth.Manage:
			err = operate.CheckFeature(ctx, admin(c), fsm.RolesFeature)
		case token.GetMaxWorkers().GetLimit() != nil, token.GetMaxKeys().GetLimit() != nil:
			err = operate.CheckFeature(ctx, admin(c), fsm.SharesFeature)
		}
		if err != nil {
			return err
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

const rolesHelp = `The roles:
  allocate  takes IDs
  read      sees sequences, series, ledgers and the cluster's status, and decodes IDs
  manage    does both, and creates, updates, advances, releases, imports and deletes
  admin     does everything

All but admin apply to the sequences that match --sequences. In a pattern, * matches
any text, and a backslash escapes the next character.`

const sharesHelp = `--max-workers and --max-keys are the token's shares: a number, 'all' or 'default'.
By default an admin may take all, and another token seven eighths of what the other
callers leave.`

// addRights adds the flags for a token's rights, and returns a function that reads them. unstated
// says what becomes of the sequences if their flag is not given.
func addRights(cmd *cobra.Command, unstated string) func() (*idraftv1.Token, error) {
	var role string
	token, flags := new(idraftv1.Token), cmd.Flags()
	addChoice(cmd, &role, "role", "", "what the token may do", "allocate", "read", "manage", "admin")
	flags.Var(commaList{&token.Sequences}, "sequences", "limit it to the sequences that match `PATTERN,...` ("+unstated+")")
	flags.Var(number(&token.Rate, 0), "rate", "the most IDs per second that it may take through each node, or 0 for no limit")
	flags.Var(shareFlag{&token.MaxWorkers}, "max-workers", "the most workers of each Snowflake sequence that it may hold at once")
	flags.Var(shareFlag{&token.MaxKeys}, "max-keys", "the most request keys of gapless sequences that the cluster keeps for it")
	for _, name := range []string{"role", "sequences", "rate", "max-workers", "max-keys"} {
		setScope(cmd.Flag(name), oneCommand)
	}
	return func() (*idraftv1.Token, error) {
		token.Role = idraftv1.TokenRole(idraftv1.TokenRole_value["TOKEN_ROLE_"+strings.ToUpper(role)])
		switch {
		case token.GetRole() == auth.Admin && token.Sequences != nil:
			return nil, usagef("--sequences needs --role allocate, read or manage: an admin may use every sequence")
		case token.GetRole() == auth.Read && (token.GetRate() != 0 || token.GetMaxWorkers().GetLimit() != nil || token.GetMaxKeys().GetLimit() != nil):
			return nil, usagef("--rate, --max-workers and --max-keys limit the taking of IDs, and the role read takes none")
		}
		return token, nil
	}
}

const (
	shareAll     = "all"
	shareDefault = "default"
)

// shareFlag is a flag value for a share, which stays nil if the flag is not given.
type shareFlag struct{ into **idraftv1.Share }

func (shareFlag) Type() string     { return "N|all|default" }
func (f shareFlag) String() string { return shareText(*f.into) }

func (f shareFlag) Set(text string) error {
	share := new(idraftv1.Share)
	switch text {
	case shareDefault:
	case shareAll:
		share.Limit = &idraftv1.Share_All{All: true}
	default:
		count, err := parseNumber(text, 0, math.MaxInt64)
		if err != nil {
			return fmt.Errorf("%w, or else '%s' or '%s'", err, shareAll, shareDefault)
		}
		share.Limit = &idraftv1.Share_Count{Count: count}
	}
	*f.into = share
	return nil
}

// shareText returns a share as its flag takes it, or nothing for the default.
func shareText(share *idraftv1.Share) string {
	switch {
	case share.GetAll():
		return shareAll
	case share.GetLimit() == nil:
		return ""
	}
	return strconv.FormatInt(share.GetCount(), 10)
}

func newTokenUpdate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update NAME",
		Short: "Change a token's role, sequences, rate or shares",
		Long: `Change the rights of a token that the flags name, and keep the others and its
secret. Within 5 seconds every node applies them. The name '(anonymous)' stands for
all callers without a token, who have one share of each kind between them.

` + rolesHelp + `

A token that becomes an admin loses its patterns. One that ceases to be an admin keeps
all sequences, unless --sequences is given.

` + sharesHelp + `

Leases beyond a lowered share are not renewed. Keys beyond it stay until they expire.`,
		Example: "  idraft token update shop --max-workers 40 --rate 5000\n  idraft token update ops --role read\n  idraft token update '(anonymous)' --max-workers 0 --max-keys 100000",
		Args:    arguments("NAME"),
	}
	r := addRemote(p, cmd)
	readRights := addRights(cmd, "replaces its patterns")
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		stated, err := readRights()
		if err != nil {
			return err
		}
		req := &idraftv1.UpdateTokenRequest{
			Name: args[0], Role: stated.GetRole(), Sequences: stated.GetSequences(), MaxWorkers: stated.GetMaxWorkers(), MaxKeys: stated.GetMaxKeys(),
		}
		if cmd.Flags().Changed("rate") {
			req.Rate = &stated.Rate
		}
		if !cmd.Flags().Changed("role") && req.Sequences == nil && req.Rate == nil && req.MaxWorkers == nil && req.MaxKeys == nil {
			return usagef("nothing to change: give --role, --sequences, --rate, --max-workers or --max-keys")
		}
		if err := operate.CheckFeature(ctx, admin(c), fsm.UpdateTokenFeature); err != nil {
			return err
		}
		reply, err := admin(c).UpdateToken(ctx, req)
		if err != nil {
			return err
		}
		p.notef("Updated token %q.", req.GetName())
		updated := newTokenView(reply.GetToken())
		return r.print(updated, func(t table) { printTokens(t, []tokenView{updated}) })
	})
	return cmd
}

type tokenView struct {
	Name       string    `json:"name"`
	Role       string    `json:"role"`
	Sequences  []string  `json:"sequences"`
	Rate       int64     `json:"rate"`
	CreateTime time.Time `json:"create_time,omitzero"`
	MaxWorkers string    `json:"max_workers,omitempty"`
	MaxKeys    string    `json:"max_keys,omitempty"`
	Secret     string    `json:"secret,omitempty"`
}

func newTokenView(t *idraftv1.Token) tokenView {
	v := tokenView{
		Name:       t.GetName(),
		Role:       auth.RoleName(t.GetRole()),
		Sequences:  append([]string{}, t.GetSequences()...),
		Rate:       t.GetRate(),
		MaxWorkers: shareText(t.GetMaxWorkers()),
		MaxKeys:    shareText(t.GetMaxKeys()),
	}
	if created := t.GetCreateTime(); created != nil {
		v.CreateTime = created.AsTime().Truncate(time.Second)
	}
	return v
}

func printTokens(t table, tokens []tokenView) {
	t.row("NAME", "ROLE", "SEQUENCES", "RATE", "CREATED", "WORKERS", "KEYS")
	for _, v := range tokens {
		rate, created := any("-"), "-"
		if v.Rate > 0 {
			rate = v.Rate
		}
		if !v.CreateTime.IsZero() {
			created = v.CreateTime.Format(time.RFC3339)
		}
		t.row(v.Name, v.Role, cmp.Or(strings.Join(v.Sequences, ","), "-"), rate, created, cmp.Or(v.MaxWorkers, shareDefault), cmp.Or(v.MaxKeys, shareDefault))
	}
}

func newTokenList(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the tokens, without their secrets",
		Long: `List the tokens and their shares, without their secrets. The token in the nodes'
--admin-token-file is not listed. Callers without a token are, once they have been
given a share.`,
		Example: "  idraft token list -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		list := struct {
			Tokens    []tokenView `json:"tokens"`
			Anonymous *tokenView  `json:"anonymous,omitempty"`
		}{Tokens: []tokenView{}}
		anonymous, err := operate.ListTokens(ctx, admin(c), func(t *idraftv1.Token) { list.Tokens = append(list.Tokens, newTokenView(t)) })
		if err != nil {
			return err
		}
		rows := list.Tokens
		if len(rows) == 0 {
			p.notef("There are no tokens. Make one with: idraft token create NAME --role allocate")
		}
		if anonymous != nil {
			list.Anonymous = new(newTokenView(anonymous))
			rows = append(rows, *list.Anonymous)
		}
		return r.print(list, func(t table) { printTokens(t, rows) })
	})
	return cmd
}

func newTokenRevoke(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a token",
		Long: `Revoke a token. Within 5 seconds, no node accepts it any more. IDs that were
already taken with it stay valid. Its Snowflake leases cannot be renewed with any
token, and their workers are free when they end, since a holder may mint until then.`,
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
		if reply.GetWorkers() > 0 {
			p.notef("Snowflake workers that it still holds: %d. All are free by %s, when their leases have ended.",
				reply.GetWorkers(), reply.GetFreeTime().AsTime().Add(time.Second-1).Format(time.RFC3339))
		}
		return r.print(map[string]string{"revoked": name}, func(table) {})
	})
	return cmd
}
