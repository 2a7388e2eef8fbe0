package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newNext(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "next NAME",
		Short: "Take IDs and print them one per line",
		Long: `Take IDs and print them one per line, with the sequence's prefix and width.

The command buffers nothing, so two runs on a new counter print 1 and then 2.
To take more IDs from a counter than -n allows, use 'idraft range'.

For a gapless sequence with no --key, it makes one up and shows it on standard error.
If the call fails, repeat it with that key, and no ID is lost.`,
		Example: `  idraft next orders
  idraft next orders -n 5
  idraft next invoices --key order-1042`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	count := int64(1)
	cmd.Flags().VarP(numberIn(&count, 1, ids.MaxListed), "count", "n", "how many IDs to take")
	key := addKey(cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		taken, err := take(ctx, p, c.Sequence(args[0]), count, *key)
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
func take(ctx context.Context, p *process, s *client.Sequence, count int64, key string) ([]string, error) {
	// Read the definition first, so that a failure cannot come after IDs were taken.
	definition, err := s.Definition(ctx)
	if err != nil {
		return nil, err
	}
	if key == "" && definition.Mode != ids.Gapless {
		return s.NextTextN(ctx, int(count))
	}
	taken, err := takeWithKey(ctx, p, s, count, key)
	if err != nil {
		return nil, err
	}
	texts := make([]string, 0, taken.Count)
	for id := range taken.All() {
		texts = append(texts, definition.Format(id))
	}
	return texts, nil
}

// takeWithKey takes a range under key. If that is empty, it makes one up and shows it, since
// without it nobody could get back the IDs of a call whose reply was lost.
func takeWithKey(ctx context.Context, p *process, s *client.Sequence, count int64, key string) (ids.Range, error) {
	if key != "" {
		return s.RangeWithKey(ctx, key, count)
	}
	key = rand.Text()
	p.notef("Request key: %s", key) // before the call, in case the process is killed
	taken, err := s.RangeWithKey(ctx, key, count)
	// No call that was granted ends in these: the client retries ErrLimit while in doubt, and
	// the cluster answers a key that it has kept before it checks the count.
	if err == nil || errors.Is(err, ids.ErrLimit) || errors.Is(err, ids.ErrExhausted) || errors.Is(err, ids.ErrInvalid) {
		return taken, err
	}
	// Any other error, even a revoked token, may have followed an attempt whose reply was lost.
	// The cause is not wrapped, or run might add that it is safe to try again as it is.
	return taken, fmt.Errorf("%s\nThe IDs may have been issued all the same. To leave no gap, run the command again with --key %s", err.Error(), key)
}

// addKey adds --key, and returns a value that stays empty unless it is given.
func addKey(cmd *cobra.Command) *string {
	key := new(string)
	value := parsed[string]{key, "KEY", func(text string) (string, error) { return text, ids.CheckKey(text) }}
	flag := cmd.Flags().VarPF(value, "key", "", "request key for a gapless sequence: repeating it returns the same IDs")
	// An exported variable that was then forgotten would make every run print the same IDs.
	setScope(flag, oneCommand)
	return key
}

func newRange(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "range NAME [COUNT]",
		Short: "Take a range of IDs and print the first and last",
		Long: `Take a range of exactly COUNT IDs, and print its first and last ID. COUNT defaults
to the sequence's range size, or what is left if that is less. For a gapless sequence
that default brings a warning, and at a terminal a question, since the IDs that you do
not use are a gap.

Only counters have ranges. The IDs are printed as plain numbers, without prefix or width.`,
		Example: `  idraft range orders
  idraft range orders 50000 -o json
  idraft range invoices 10 --key batch-7`,
		Args: sequenceArguments("[COUNT]"),
	}
	r := addRemote(p, cmd)
	key := addKey(cmd)
	caution := addCaution(p, cmd)
	cmd.SetFlagErrorFunc(explainNegativeCount)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		var count int64 // 0 asks for the range size
		if len(args) > 1 {
			if count, err = parseCount(args[1]); err != nil {
				return err
			}
		}
		s := c.Sequence(args[0])
		d, err := s.Definition(ctx)
		if err != nil {
			return err
		}
		if d.Mode == ids.Gapless && count == 0 && d.RangeSize > 1 && !isKept(ctx, s, *key) {
			warning := fmt.Sprintf("sequence %q is gapless, and with no COUNT this takes up to %d IDs: those that you do not use are a gap for good.", d.Name, d.RangeSize)
			if err := caution(ctx, fmt.Sprintf("take up to %d IDs", d.RangeSize), warning); err != nil {
				return err
			}
		}
		var taken ids.Range
		if *key == "" && d.Mode != ids.Gapless {
			taken, err = s.Range(ctx, count)
		} else {
			taken, err = takeWithKey(ctx, p, s, count, *key)
		}
		if err != nil {
			return err
		}
		return r.printRange(taken)
	})
	return cmd
}

// isKept reports whether key is known to have its range already, so that using it takes no IDs.
func isKept(ctx context.Context, s *client.Sequence, key string) bool {
	_, err := s.Lookup(ctx, key) // which refuses an empty key without a call
	return err == nil
}

func parseCount(text string) (int64, error) {
	count, err := parseNumber(text, 1, math.MaxInt64)
	if err != nil {
		return 0, usageError{fmt.Errorf("count %w, not %q", err, text)}
	}
	return count, nil
}

// explainNegativeCount reports "range demo -5" as a negative count, where pflag would
// report an unknown flag -5.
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

func newLookup(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lookup NAME KEY",
		Short:   "Print the IDs that were issued for a request key",
		Long:    "Print the range that a gapless sequence issued for a request key. It takes no new IDs.",
		Example: "  idraft lookup invoices order-1042",
		Args:    sequenceArguments("KEY"),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if err := ids.CheckKey(args[1]); err != nil {
			return usageError{err}
		}
		found, err := c.Sequence(args[0]).Lookup(ctx, args[1])
		if err != nil {
			return err
		}
		return r.printRange(found)
	})
	return cmd
}

func newDecode(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decode {NAME | --snowflake LAYOUT} ID",
		Short: "Show what an ID contains",
		Long: `Show what an ID contains: the time, worker and sequence number of a Snowflake ID,
the time of a UUID v7, or the position of a counter or scrambled ID in its sequence.
It does not check whether the ID was ever issued.

With --snowflake in place of a sequence's name, it needs no cluster. It then also reads
layouts that idraft cannot issue: the fields may come in any order, and only time is
required.`,
		Example: `  idraft decode events 1050118621198921728
  idraft decode --snowflake twitter 1050118621198921728 -o json
  idraft decode --snowflake time:48,sequence:16 --epoch 0 109382902484245238`,
	}
	r := addRemote(p, cmd)
	layout := addLayout(cmd)

	inCluster := r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		decoded, err := decodeInCluster(ctx, c, args[0], args[1])
		if err != nil {
			return err
		}
		return r.printDecoded(decoded)
	})
	// The arguments depend on --snowflake, which may come from its variable. cobra runs
	// cmd.Args before the variables are applied, so the arguments are checked here.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := dependsOn(cmd, "snowflake", "epoch", "tick"); err != nil {
			return err
		}
		if !cmd.Flags().Changed("snowflake") {
			if err := sequenceArguments("ID")(cmd, args); err != nil {
				return usagef("%w: give NAME ID, or --snowflake LAYOUT ID", err)
			}
			return inCluster(cmd, args)
		}
		if len(args) != 1 {
			return usagef("with --snowflake, give one ID and no NAME")
		}
		decoded, err := decodeSnowflake(layout, args[0])
		if err != nil {
			return usageError{err}
		}
		return r.printDecoded(decoded)
	}
	return cmd
}

func decodeInCluster(ctx context.Context, c *client.Client, name, id string) (view.Decoded, error) {
	d, err := definitionOf(ctx, c, name)
	if err != nil {
		return view.Decoded{}, err
	}
	if d.Kind == ids.UUID {
		return decodeUUID(d, id)
	}
	if _, err := d.Parse(id); err != nil {
		return view.Decoded{}, usageError{err}
	}
	reply, err := admin(c).Decode(ctx, &idraftv1.DecodeRequest{Name: name, Id: id})
	return view.NewDecoded(reply), err
}

func decodeSnowflake(flags *layoutFlags, text string) (view.Decoded, error) {
	layout, err := ids.NewForeignLayout(flags.name, flags.tick, flags.epoch)
	if err != nil {
		return view.Decoded{}, err
	}
	id, err := ids.Definition{}.Parse(text)
	if err != nil {
		return view.Decoded{}, err
	}
	parts, err := layout.Decode(id)
	decoded := view.NewDecodedSnowflake(id, layout.Time(parts.Tick), parts)
	if layout.Workers() == 1 {
		decoded.Worker = nil
	}
	if !strings.Contains(layout.Fields(), "sequence:") {
		decoded.Sequence = nil
	}
	return decoded, err
}

func decodeUUID(d ids.Definition, text string) (view.Decoded, error) {
	if d.UUIDVersion != 7 {
		return view.Decoded{}, fmt.Errorf("sequence %q issues UUIDs of version %d, which are random and hold nothing to decode", d.Name, d.UUIDVersion)
	}
	id, err := uuid.Parse(strings.TrimPrefix(text, d.Prefix))
	if err != nil || id.Version() != 7 {
		return view.Decoded{}, usagef("%q is no UUID of version 7", text)
	}
	millis := binary.BigEndian.Uint64(id[:]) >> 16 // the first 48 bits
	return view.NewDecodedUUID(id.String(), time.UnixMilli(int64(millis))), nil
}

func (o *output) printDecoded(d view.Decoded) error {
	return o.print(d, func(t table) {
		t.row("ID:", d.ID)
		if d.Position != nil {
			t.row("Position:", fmt.Sprintf("%d (how many values come before it)", *d.Position))
		}
		if d.Time != "" {
			t.row("Time:", d.Time)
		}
		if d.Worker != nil {
			t.row("Worker:", *d.Worker)
		}
		if d.Sequence != nil {
			t.row("Sequence:", *d.Sequence)
		}
		if d.Rollback != 0 {
			t.row("Rollback:", d.Rollback)
		}
	})
}
