package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequenceList(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List all sequences",
		Example: "  idraft sequence list -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		all, err := listSequences(ctx, admin(c))
		if err != nil {
			return err
		}
		if len(all) == 0 {
			p.notef("There are no sequences. Make one with: idraft sequence create NAME")
		}
		return r.print(view.Sequences{Sequences: all}, func(t table) {
			t.row("NAME", "MODE", "KIND", "MARK", "USED", "EXHAUSTION", "DESCRIPTION")
			for _, s := range all {
				mark, used := any("-"), "-"
				if s.Mark != nil {
					mark = *s.Mark
				}
				if s.Used != nil {
					used = percent(*s.Used)
				}
				t.row(s.Name, s.Mode, s.Kind, mark, used, exhaustion(s, "-"), cmp.Or(s.Description, "-"))
			}
		})
	})
	return cmd
}

func listSequences(ctx context.Context, service idraftv1.AdminServiceClient) ([]view.Sequence, error) {
	all := []view.Sequence{}
	for token := ""; ; {
		page, err := service.ListSequences(ctx, &idraftv1.ListSequencesRequest{PageToken: token})
		if err != nil {
			return nil, err
		}
		for _, s := range page.GetSequences() {
			all = append(all, view.NewSequence(s))
		}
		if token = page.GetNextPageToken(); token == "" {
			return all, nil
		}
	}
}
