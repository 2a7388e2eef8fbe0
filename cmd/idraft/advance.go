package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequenceAdvance(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "advance NAME --to ID",
		Short: "Skip ahead to a given ID",
		Long: `Skip ahead, so that the next ID that the cluster grants is at least --to.

It cannot be undone. A sequence that is already past that ID stays where it is.
If it would leave a gap in a gapless sequence, it warns, and at a terminal asks first.

It also releases a gapless sequence that a recovery has held. Give the exact next ID
from your books then; one below the IDs that the cluster remembers is refused.

If the sequence resets or is scoped, it moves one series: that of --scope, in the period
of --date or else the current one. With a format, --to is the number within the ID, or
a whole ID, which also gives the scope and the period that it shows.`,
		Example: `  idraft sequence advance orders --to 5000000
  idraft sequence advance bills --scope acme --to 1043
  idraft sequence advance bills --scope acme --to INV-2027-001043`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	var toText string
	setScope(cmd.Flags().VarPF(parsed[string]{&toText, "ID", checkTarget}, "to", "", "the lowest `ID` to grant from now on"), oneCommand)
	require(cmd, "to")
	series := addSeriesFlags(cmd)
	caution := addCaution(p, cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		before, to, err := findCounter(ctx, c, args[0], series, toText)
		if err != nil {
			return err
		}
		if flags, ok := otherReading(before.Definition, toText, to); ok {
			warning := fmt.Sprintf("--to %s is taken as the number within an ID. If you meant the whole ID, give %s.", toText, flags)
			if err := caution(ctx, fmt.Sprint("advance ", before), warning); err != nil {
				return err
			}
		}
		if gap, ok := before.gapBelow(to); ok {
			warning := fmt.Sprintf("%s is gapless, and this leaves a gap for good: %s will never be issued.", before, describeRange(gap))
			if err := caution(ctx, fmt.Sprint("advance ", before), warning); err != nil {
				return err
			}
		}
		// The mark cannot tell whether the sequence is past the ID, since the leader's window lies
		// below it. An error costs only the more exact note.
		current, peekErr := before.peek(ctx, c)
		reply, err := admin(c).AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: before.Name, To: to, Series: before.choice()})
		if err != nil {
			return err
		}
		s := view.NewSequence(reply.GetSequence())
		if reply.Series != nil {
			s = s.WithSeries([]*idraftv1.Series{reply.GetSeries()}, false)
			before.series.Period = s.Series[0].Period
		}
		switch past := peekErr == nil && to <= current; {
		case past && s.HasSeries():
			p.notef("The series of %s is already past %d, and never goes back: it goes on above %d.", before, to, current)
		case past:
			p.notef("Sequence %q is already past %d, and never goes back: it goes on above %d.", s.Name, to, current)
		case s.HasSeries() || s.Format != "":
			p.notef("The next number granted from %s will be at least %d.", before, to)
		default:
			p.notef("The next ID granted from %q will be at least %d.", s.Name, to)
		}
		if before.Mode == ids.Unique {
			p.notef("Ranges that clients already hold stay valid: they may use lower IDs until those run out or they restart.")
		}
		return r.print(s, func(t table) { sequenceTable(t, s) })
	})
	return cmd
}

// counter is what advance moves: a sequence, or one of its series.
type counter struct {
	ids.Definition
	// series has no period if the leader is to choose the current one.
	series ids.Series
	// mark and held are known only if the sequence is gapless.
	mark ids.Position
	held bool
}

func (c counter) String() string { return c.SeriesName(c.series) }

func (c counter) choice() *idraftv1.SeriesChoice {
	return idraftv1.NewSeriesChoice(c.series.Scope, c.series.Period)
}

// findCounter returns the counter that a name and the flags choose, and the number that --to gives.
func findCounter(ctx context.Context, cl *client.Client, name string, flags *seriesFlags, target string) (c counter, to int64, err error) {
	reply, err := admin(cl).GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: name})
	if err != nil {
		return c, 0, err
	}
	s := reply.GetSequence()
	if c.Definition, err = s.GetDefinition().AsDefinition(); err != nil {
		return c, 0, err
	}
	if flags.given() && !c.HasSeries() {
		// resolve refuses this anyway, but an unfinished upgrade is the cause to mend first.
		if err := operate.CheckFeature(ctx, admin(cl), fsm.SeriesFeature); err != nil {
			return c, 0, err
		}
	}
	if to, err = parseTarget(c.Definition, target, flags); err != nil {
		return c, 0, err
	}
	if c.series.Scope, c.series.Period, err = flags.resolve(c.Definition); err != nil {
		return c, 0, err
	}
	c.mark, c.held = ids.Position(s.GetMark()), s.GetHeld()
	if c.HasSeries() && c.Mode == ids.Gapless {
		err = c.readSeries(ctx, cl)
	}
	return c, to, err
}

// checkTarget refuses a --to that suits no sequence.
func checkTarget(text string) (string, error) {
	if n, err := strconv.ParseInt(text, 10, 64); text == "" || err == nil && n < 0 {
		_, err = parseNumber(text, 0, math.MaxInt64)
		return "", err
	}
	return text, nil
}

// parseTarget returns the number that --to gives. Digits are that number, unless the sequence has a
// format and they are padded with zeros or beyond its max. Other text must be a whole ID, whose
// scope and period go into flags.
func parseTarget(d ids.Definition, text string, flags *seriesFlags) (int64, error) {
	to, numberErr := parseNumber(text, 0, math.MaxInt64)
	shown, within, idErr := d.Formatter().Parse(text)
	isNumber, isID, padded := numberErr == nil, idErr == nil, len(text) > 1 && text[0] == '0'
	switch {
	case isNumber && (d.TextFormat == "" || !padded && (to <= d.Max || !isID)):
		return to, nil
	case !isID && d.TextFormat == "":
		return 0, usagef("--to %w, not %q", numberErr, text)
	case !isID:
		return 0, usagef("--to takes a number without leading zeros, or a whole ID: %w", idErr)
	}
	period, err := d.ParsePeriod(flags.date)
	switch {
	case err != nil:
		return 0, err
	case shown.Scope != "" && *flags.scope != "" && shown.Scope != *flags.scope:
		return 0, usagef("%q is an ID of scope %q, not of %q", text, shown.Scope, *flags.scope)
	case shown.Period != 0 && period != 0 && shown.Period != period:
		return 0, usagef("%q is an ID of period %s, and %s lies outside that", text, d.Reset.Label(shown.Period), flags.date)
	}
	*flags.scope, flags.date = cmp.Or(*flags.scope, shown.Scope), cmp.Or(flags.date, shown.Period.String())
	return within, nil
}

// otherReading returns the flags for what text would mean as a whole ID, if it was taken as
// another number.
func otherReading(d ids.Definition, text string, taken int64) (flags string, ok bool) {
	shown, within, err := d.Formatter().Parse(text)
	if err != nil || within == taken || d.TextFormat == "" {
		return "", false
	}
	flags = fmt.Sprint("--to ", within)
	if shown.Scope != "" {
		flags += " --scope " + shown.Scope // it has only digits, like the text
	}
	if shown.Period != 0 {
		flags += " --date " + d.Reset.Label(shown.Period)
	}
	return flags, true
}

// readSeries replaces the mark and the hold of a gapless sequence with those of the series.
func (c *counter) readSeries(ctx context.Context, cl *client.Client) error {
	last, err := c.peek(ctx, cl)
	if err != nil {
		return err
	}
	if c.mark = c.Capacity(); last < c.Max {
		c.mark = c.PositionFrom(last + 1)
	}
	if !c.held {
		return nil
	}
	// The hold covers every series that has not been freed. Without a date the list has the scope's
	// other periods too, which the mark tells apart well enough for a warning.
	page, err := admin(cl).ListSeries(ctx, &idraftv1.ListSeriesRequest{Name: c.Name, Scope: c.series.Scope, Date: c.series.Period.String()})
	c.held = !slices.ContainsFunc(page.GetSeries(), func(s *idraftv1.Series) bool { return ids.Position(s.GetMark()) == c.mark && !s.GetHeld() })
	return err
}

// peek returns the highest number that the counter has granted.
func (c counter) peek(ctx context.Context, cl *client.Client) (int64, error) {
	reply, err := idraftv1.NewIDServiceClient(cl.Conn()).Peek(ctx, &idraftv1.PeekRequest{Sequence: c.Name, Series: c.choice(), Finishes: c.NeedsFinishing()})
	return reply.GetValue(), err
}

// gapBelow returns the IDs that a gapless counter would skip if it were advanced to an ID. Those
// that a held one passes over are no gap: the books have them.
func (c counter) gapBelow(to int64) (gap ids.Range, ok bool) {
	if c.Mode != ids.Gapless || c.held {
		return ids.Range{}, false
	}
	floor := c.PositionFrom(to)
	if floor <= c.mark || floor >= c.Capacity() { // the cluster refuses the second
		return ids.Range{}, false
	}
	return c.Range(c.mark, floor), true
}

func describeRange(r ids.Range) string {
	if r.Count == 1 {
		return fmt.Sprintf("the ID %d", r.First)
	}
	return fmt.Sprintf("the %d IDs from %d to %d", r.Count, r.First, r.Last())
}
