package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
)

func newRange(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "range NAME [COUNT]",
		Short: "Take a run of IDs and print its ends",
		Long: `Take a run of exactly COUNT IDs and print its ends. The default is the sequence's range size.

Only counters have ranges. The ends are plain numbers, without prefix or width.`,
		Example: `  idraft range orders
  idraft range orders 50000 -o json
  idraft range invoices 10 --key batch-7`,
		Args: sequenceArguments("[COUNT]"),
	}
	r := addRemote(p, cmd)
	key := addKey(cmd)
	cmd.SetFlagErrorFunc(explainNegativeCount)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		var count int64 // 0 asks for the range size
		if len(args) > 1 {
			if count, err = parseCount(args[1]); err != nil {
				return err
			}
		}
		var taken ids.Range
		if s := c.Sequence(args[0]); *key == "" {
			taken, err = s.Range(ctx, count)
		} else {
			taken, err = s.RangeWithKey(ctx, *key, count)
		}
		if err != nil {
			return err
		}
		return r.printRange(taken)
	})
	return cmd
}

func parseCount(text string) (int64, error) {
	count, err := parseNumber(text, 1, math.MaxInt64)
	if err != nil {
		return 0, usageError{fmt.Errorf("count %w, not %q", err, text)}
	}
	return count, nil
}

// explainNegativeCount keeps "range demo -5" from being blamed on a flag named 5.
func explainNegativeCount(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if text := unknown.GetSpecifiedShortnames(); text != "" && '0' <= text[0] && text[0] <= '9' {
			_, err = parseCount("-" + text)
		}
	}
	return err
}

func (o *output) printRange(r ids.Range) error {
	return o.print(view.NewRange(r), func(t table) {
		t.row("FIRST", "LAST", "COUNT", "INCREMENT")
		t.row(r.First, r.Last(), r.Count, r.Increment)
	})
}
