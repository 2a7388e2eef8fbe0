package main

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// definitionFlags are the fields of a definition, for create and update.
type definitionFlags struct {
	cmd    *cobra.Command
	values ids.Definition
}

// addDefinition adds the flags. The defaults are for the help alone: the
// cluster fills in what is not given.
func addDefinition(cmd *cobra.Command, defaults ids.Definition) *definitionFlags {
	f := &definitionFlags{cmd: cmd, values: defaults}
	d, flags := &f.values, cmd.Flags()
	flags.Var(parsed[ids.Mode]{&d.Mode, "unique|ordered|gapless", ids.ParseMode}, "mode", "the promise; it never changes")
	flags.Var(number(&d.Start, 0), "start", "the first ID; it never changes")
	flags.Var(number(&d.Increment, 1), "increment", "the step between IDs; it never changes")
	flags.Var(number(&d.Max, 0), "max", "the highest ID that may be issued")
	flags.Var(number(&d.RangeSize, 1), "range-size", "size of a range when the caller names none")
	flags.Var(number(&d.MaxRange, 1), "max-range", "the largest range of one request")
	flags.Var(duration(&d.KeyRetention), "key-retention", "how long a gapless sequence keeps a request key")
	flags.Var(parsed[string]{&d.Description, "TEXT", parseDescription}, "description", "a note for people")
	completeWords(cmd, "mode", "unique", "ordered", "gapless")
	return f
}

// parseDescription checks here what the cluster would, since a message cannot
// even carry invalid UTF-8.
func parseDescription(text string) (string, error) {
	d := ids.DefineCounter("any")
	d.Description = text
	return text, d.Validate()
}

// message returns a definition with only the given fields set.
func (f *definitionFlags) message(name string) *idraftv1.Definition {
	d, given := f.values, f.cmd.Flags().Changed
	m := &idraftv1.Definition{
		Name:        name,
		Start:       optional(d.Start, given("start")),
		Increment:   optional(d.Increment, given("increment")),
		Max:         optional(d.Max, given("max")),
		RangeSize:   optional(d.RangeSize, given("range-size")),
		MaxRange:    optional(d.MaxRange, given("max-range")),
		Description: optional(d.Description, given("description")),
	}
	if given("mode") {
		m.Mode = idraftv1.NewMode(d.Mode)
	}
	if given("key-retention") {
		m.KeyRetention = durationpb.New(d.KeyRetention)
	}
	return m
}

func optional[T any](value T, given bool) *T {
	if !given {
		return nil
	}
	return &value
}

// definitionOf asks the admin service, whose answer never carries a scrambling key.
func definitionOf(ctx context.Context, c *client.Client, name string) (ids.Definition, error) {
	reply, err := admin(c).GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: name})
	if err != nil {
		return ids.Definition{}, err
	}
	return reply.GetSequence().GetDefinition().AsDefinition()
}
