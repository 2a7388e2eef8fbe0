package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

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
		Long:    "List the tokens, without their secrets. That of --admin-token-file is not among them.",
		Example: "  idraft token list -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		all, err := listTokens(ctx, admin(c))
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

func listTokens(ctx context.Context, service idraftv1.AdminServiceClient) ([]tokenView, error) {
	all := []tokenView{}
	for next := ""; ; {
		page, err := service.ListTokens(ctx, &idraftv1.ListTokensRequest{PageToken: next})
		if err != nil {
			return nil, err
		}
		for _, t := range page.GetTokens() {
			all = append(all, newTokenView(t))
		}
		if next = page.GetNextPageToken(); next == "" {
			return all, nil
		}
	}
}
