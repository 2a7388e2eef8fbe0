package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"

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
		Long: `Take IDs and print them one per line, in the sequence's format, or with its prefix
and width. With -o json, a sequence that resets also gives their period.

The command buffers nothing, so two runs on a new counter print 1 and then 2.
To take more IDs from a counter than -n allows, use 'idraft range'.

For a gapless sequence with no --key, it makes one up and shows it on standard error.
If the call fails, repeat it with that key, and no ID is lost.`,
		Example: `  idraft next orders
  idraft next orders -n 5
  idraft next invoices --key order-1042
  idraft next bills --scope acme --key draft-17 --note "order 1042"
  idraft next parcels --date 2027-03-01
  idraft next payments --shard-key 90210`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	count := int64(1)
	cmd.Flags().VarP(numberIn(&count, 1, ids.MaxListed), "count", "n", "how many IDs to take")
	key, series, note := addKey(cmd), addSeriesFlags(cmd), addNote(cmd)
	var shardKey int64
	setScope(cmd.Flags().VarPF(number(&shardKey, 0), "shard-key", "", "with shards, make each ID equal `N` modulo their number, as a user's ID"), oneCommand)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		// Read the definition first, so that a failure cannot come after IDs were taken.
		d, err := c.Sequence(args[0]).Definition(ctx)
		if err != nil {
			return err
		}
		scope, date, err := series.resolve(d)
		if err != nil {
			return err
		}
		request := client.Request{Count: int(count), Note: *note}
		if cmd.Flags().Changed("shard-key") {
			request.ShardKey = &shardKey
		}
		check := func() error { return foreseeRefusal(ctx, c, d, scope, date, request) }
		taken, err := withKey(p, d, *key, check, func(key string) (client.Issued, error) {
			request.Key = key
			return c.Sequence(d.Name).Scope(scope).On(date).Issue(ctx, request)
		})
		if err != nil {
			return err
		}
		return r.print(view.IDs{IDs: taken.Texts, Period: taken.Period}, func(t table) {
			for _, id := range taken.Texts {
				t.row(id)
			}
		})
	})
	return cmd
}

// withKey calls take with key. If that is empty and the sequence is gapless, it makes one up and
// shows it, since without it nobody could get back the IDs of a call whose reply was lost. It calls
// check before that, so as to show no key for a request that is bound to be refused.
func withKey[T any](p *process, d ids.Definition, key string, check func() error, take func(key string) (T, error)) (none T, _ error) {
	if key != "" || d.Mode != ids.Gapless {
		return take(key)
	}
	if err := check(); err != nil {
		return none, err
	}
	key = rand.Text()
	p.notef("Request key: %s", key) // before the call, in case the process is killed
	taken, err := take(key)
	// No call that was granted ends in these: the client retries ErrLimit while in doubt, and
	// the cluster answers a key that it has kept before it checks the count or the period.
	refusals := []error{ids.ErrLimit, ids.ErrExhausted, ids.ErrInvalid, ids.ErrConflict}
	if err == nil || slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return taken, err
	}
	// Any other error, even a revoked token, may have followed an attempt whose reply was lost.
	// The cause is not wrapped, or run might add that it is safe to try again as it is.
	return taken, fmt.Errorf("%s\nThe IDs may have been issued all the same. To leave no gap, run the command again with --key %s", err.Error(), key)
}

// foreseeRefusal returns why a request with a new key will be refused, if that can be known before.
func foreseeRefusal(ctx context.Context, c *client.Client, d ids.Definition, scope string, date ids.Date, request client.Request) error {
	if request.Note != "" && !d.Ledger {
		return errNoLedger(d.Name)
	}
	if request.ShardKey != nil {
		return d.CheckShardKey(*request.ShardKey) // no gapless sequence has shards
	}
	if err := cmp.Or(ids.CheckNote(request.Note), d.CheckCount(int64(max(1, request.Count)))); err != nil || date == 0 {
		return err
	}
	// Only the cluster knows which periods are open.
	_, err := counter{Definition: d, series: ids.Series{Scope: scope, Period: date}}.peek(ctx, c)
	return err
}

func errNoLedger(name string) error {
	return fmt.Errorf("sequence %q keeps no ledger: leave the note out", name)
}

// addNote adds --note, and returns a value that stays empty unless it is given.
func addNote(cmd *cobra.Command) *string {
	note := new(string)
	setScope(cmd.Flags().VarPF(nonEmptyText(note), "note", "", "what the ledger is to say of these IDs"), oneCommand)
	return note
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

Only counters have ranges. The IDs are printed as plain numbers, without prefix or width.
A sequence with a format or shards has none: use 'idraft next'.`,
		Example: `  idraft range orders
  idraft range orders 50000 -o json
  idraft range invoices 10 --key batch-7
  idraft range seats 100 --scope hall-2 --date 2027-03-01`,
		Args: sequenceArguments("[COUNT]"),
	}
	r := addRemote(p, cmd)
	key, series, note := addKey(cmd), addSeriesFlags(cmd), addNote(cmd)
	caution := addCaution(p, cmd)
	cmd.SetFlagErrorFunc(explainNegativeCount)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		var count int64 // 0 asks for the range size
		if len(args) > 1 {
			if count, err = parseCount(args[1]); err != nil {
				return err
			}
		}
		d, err := c.Sequence(args[0]).Definition(ctx)
		if err != nil {
			return err
		}
		if d.NeedsFinishing() {
			return fmt.Errorf("sequence %q has a format or shards, so a range of its numbers is no range of IDs: use `idraft next -n COUNT`", d.Name)
		}
		scope, date, err := series.resolve(d)
		if err != nil {
			return err
		}
		if *note != "" && !d.Ledger {
			return errNoLedger(d.Name)
		}
		s := c.Sequence(d.Name).Scope(scope).On(date)
		if d.Mode == ids.Gapless && count == 0 && d.RangeSize > 1 && !isKept(ctx, s, *key) {
			warning := fmt.Sprintf("sequence %q is gapless, and with no COUNT this takes up to %d IDs: those that you do not use are a gap for good.", d.Name, d.RangeSize)
			if err := caution(ctx, fmt.Sprintf("take up to %d IDs", d.RangeSize), warning); err != nil {
				return err
			}
		}
		check := func() error {
			return foreseeRefusal(ctx, c, d, scope, date, client.Request{Count: int(count), Note: *note})
		}
		taken, err := withKey(p, d, *key, check, func(key string) (view.Range, error) {
			if d.Reset == ids.Never && *note == "" {
				return takeRange(ctx, s, key, count)
			}
			request := &idraftv1.RangeRequest{Sequence: d.Name, Key: key, Series: idraftv1.NewSeriesChoice(scope, date), Note: *note}
			if count != 0 {
				request.Count = &count
			}
			return requestRange(ctx, c, request)
		})
		if err != nil {
			return err
		}
		return r.printRange(taken, d.Reset)
	})
	return cmd
}

func takeRange(ctx context.Context, s *client.Sequence, key string, count int64) (_ view.Range, err error) {
	var taken ids.Range
	if key == "" {
		taken, err = s.Range(ctx, count)
	} else {
		taken, err = s.RangeWithKey(ctx, key, count)
	}
	return view.NewRange(taken, nil), err
}

// requestRange is takeRange with a note or a period, which the ranges of package client lack.
func requestRange(ctx context.Context, c *client.Client, request *idraftv1.RangeRequest) (view.Range, error) {
	reply, err := idraftv1.NewIDServiceClient(c.Conn()).Range(ctx, request)
	if errors.Is(err, ids.ErrLimit) {
		// A stub does not retry it while in doubt, so withKey must not take it for a refusal.
		err = errors.New(err.Error())
	}
	return view.NewRange(reply.GetRange().AsRange(), reply.GetPeriod()), err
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

func (o *output) printRange(r view.Range, reset ids.Reset) error {
	return o.print(r, func(t table) {
		t.row("FIRST", "LAST", "COUNT", "INCREMENT", onlyIf(r.Period != 0, "PERIOD"))
		t.row(r.First, r.Last, r.Count, r.Increment, onlyIf(r.Period != 0, reset.Label(r.Period)))
	})
}

func newLookup(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lookup NAME KEY",
		Short: "Print the IDs that were issued for a request key",
		Long: `Print the range that a gapless sequence issued for a request key, in the sequence's
format if it has one. It takes no new IDs.

A key belongs to its scope and to no period, so it needs no date.`,
		Example: `  idraft lookup invoices order-1042
  idraft lookup bills draft-17 --scope acme`,
		Args: sequenceArguments("KEY"),
	}
	r := addRemote(p, cmd)
	scope := addScope(cmd, "the `SCOPE` in which the key was used")
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if err := ids.CheckKey(args[1]); err != nil {
			return usageError{err}
		}
		d, err := c.Sequence(args[0]).Definition(ctx)
		if errors.Is(err, ids.ErrDenied) { // the role read learns a definition another way
			d, err = definitionOf(ctx, c, args[0])
		}
		if err != nil {
			return err
		}
		found, err := lookUp(ctx, c, d, *scope, args[1])
		if err != nil {
			return err
		}
		return r.printRange(found, d.Reset)
	})
	return cmd
}

// lookUp returns the range of a key, with its first and last ID in the sequence's format.
func lookUp(ctx context.Context, c *client.Client, d ids.Definition, scope, key string) (view.Range, error) {
	if err := d.CheckChoice(scope, 0); err != nil {
		return view.Range{}, err
	}
	reply, err := idraftv1.NewIDServiceClient(c.Conn()).Lookup(ctx, &idraftv1.LookupRequest{
		Sequence: d.Name, Key: key, Series: idraftv1.NewSeriesChoice(scope, 0), Finishes: d.TextFormat != "",
	})
	if err != nil {
		return view.Range{}, err
	}
	numbers := reply.GetRange().AsRange()
	found := view.NewRange(numbers, reply.GetPeriod())
	if d.TextFormat != "" {
		f, series := d.Formatter(), ids.Series{Scope: scope, Period: found.Period}
		found.First, found.Last = f.Text(series, numbers.First), f.Text(series, numbers.Last())
	}
	return found, nil
}
