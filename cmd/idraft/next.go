package main

import (
	"context"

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

IDs are printed with the sequence's prefix and width.
For more of a counter's IDs than one run can list, use 'idraft range'.`,
		Example: `  idraft next orders
  idraft next orders -n 5
  idraft next invoices --key order-1042`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	count := int64(1)
	cmd.Flags().VarP(numberIn(&count, 1, ids.MaxListed), "count", "n", "how many IDs")
	key := addKey(cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		taken, err := take(ctx, c.Sequence(args[0]), count, *key)
		if err != nil {
			return err
		}
		return r.print(view.IDs{IDs: taken}, func(t table) {
			for _, id := range taken {
				t.row(id)
			}
		})
	})
	return cmd
}

// take returns IDs in their text form.
func take(ctx context.Context, s *client.Sequence, count int64, key string) ([]string, error) {
	if key == "" {
		return s.NextTextN(ctx, int(count))
	}
	// First, so that no IDs are taken that cannot be printed.
	definition, err := s.Definition(ctx)
	if err != nil {
		return nil, err
	}
	taken, err := s.RangeWithKey(ctx, key, count)
	if err != nil {
		return nil, err
	}
	texts := make([]string, 0, taken.Count)
	for id := range taken.All() {
		texts = append(texts, definition.Format(id))
	}
	return texts, nil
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
