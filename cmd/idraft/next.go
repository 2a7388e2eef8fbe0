package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
)

func newNext(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "next NAME",
		Short: "Take IDs and print one a line",
		Long: `Take IDs and print one a line. Nothing is buffered, so two runs print 1, then 2.

For more IDs than one run can list, use 'idraft range'.`,
		Example: `  idraft next orders
  idraft next orders -n 5
  idraft next invoices --key order-1042`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	count := int64(1)
	cmd.Flags().VarP(numberIn(&count, 1, ids.MaxListed), "count", "n", "how many IDs")
	key := addKey(cmd)

	take := func(ctx context.Context, s *client.Sequence) ([]int64, error) {
		if *key == "" {
			return s.NextN(ctx, int(count))
		}
		taken, err := s.RangeWithKey(ctx, *key, count)
		return slices.Collect(taken.All()), err
	}
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		taken, err := take(ctx, c.Sequence(args[0]))
		if err != nil {
			return err
		}
		return r.print(view.NewIDs(taken), func(t table) {
			for _, id := range taken {
				t.row(id)
			}
		})
	})
	return cmd
}

// addKey adds --key, and returns a value that stays empty unless it is given.
func addKey(cmd *cobra.Command) *string {
	key := new(string)
	value := parsed[string]{key, "KEY", func(text string) (string, error) { return text, ids.CheckKey(text) }}
	flag := cmd.Flags().VarPF(value, "key", "", "request key for a gapless sequence: repeating it returns the same IDs")
	// A forgotten key would make every run print the same IDs.
	setReach(flag, oneCommand)
	return key
}
