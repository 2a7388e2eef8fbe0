package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/attribute"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newDecode(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decode {NAME | --snowflake LAYOUT} ID",
		Short: "Show what an ID contains",
		Long: `Show what an ID contains: the time, worker and sequence number of a Snowflake ID,
the time of a UUID v7, or the position of a counter or scrambled ID in its sequence.
With a format it shows the period, scope and number, and with shards the shard.
It does not check whether the ID was ever issued, but exits with 1 if the ID does not
fit the format, or its check character shows that it is mistyped. With a format, a
token that may use the sequence is enough; otherwise it needs the role read.

With --snowflake in place of a sequence's name, it needs no cluster. It then also reads
layouts that idraft cannot issue: the fields may come in any order, and only time is
required.`,
		Example: `  idraft decode events 1050118621198921728
  idraft decode bills INV-2027-000042
  idraft decode --snowflake twitter 1050118621198921728 -o json
  idraft decode --snowflake time:48,sequence:16 --epoch 0 109382902484245238`,
	}
	r := addRemote(p, cmd)
	layout := addLayout(cmd)

	inCluster := r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		d, err := definitionOf(ctx, c, args[0])
		if errors.Is(err, ids.ErrDenied) || errors.Is(err, ids.ErrUnauthenticated) {
			return decodeAsApplication(ctx, c, r.output, args[0], args[1], err)
		}
		if err != nil {
			return err
		}
		decoded, err := decodeInCluster(ctx, c, d, args[1])
		if err != nil {
			return err
		}
		return r.printDecoded(decoded, d.Reset)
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
		return r.printDecoded(decoded, ids.Never)
	}
	return cmd
}

func decodeInCluster(ctx context.Context, c *client.Client, d ids.Definition, id string) (view.Decoded, error) {
	if d.Kind == ids.UUID {
		return decodeUUID(d, id)
	}
	switch _, _, err := d.Formatter().Parse(id); {
	case err != nil && d.TextFormat != "":
		return view.Decoded{}, err // that an ID is mistyped is an answer, and no wrong usage
	case err != nil:
		return view.Decoded{}, usageError{err}
	}
	reply, err := admin(c).Decode(ctx, &idraftv1.DecodeRequest{Name: d.Name, Id: id})
	if err != nil {
		return view.Decoded{}, err
	}
	return view.NewDecoded(id, reply), nil
}

// decodeAsApplication reads an ID that has a format, from what the cluster tells every caller that
// may draw on the sequence. For a sequence without a format, the admin service's refusal stands.
func decodeAsApplication(ctx context.Context, c *client.Client, out *output, name, id string, refusal error) error {
	described, err := idraftv1.NewIDServiceClient(c.Conn()).Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	if err != nil {
		return err
	}
	d, err := described.GetDefinition().AsDefinition()
	if err != nil || d.TextFormat == "" {
		return refusal
	}
	if _, _, err := d.Formatter().Parse(id); err != nil {
		return err
	}
	decoded, err := rpc.Decode(fsm.Sequence{Definition: d, ScrambleKey: string(described.GetScrambleKey())}, id)
	if err != nil {
		return err
	}
	return out.printDecoded(view.NewDecoded(id, decoded), d.Reset)
}

func decodeSnowflake(flags *attribute.Draft, text string) (view.Decoded, error) {
	layout, err := ids.NewForeignLayout(flags.Layout.Name, flags.Layout.Tick, flags.Layout.Epoch)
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
	decoded, err := view.DecodeUUID(d, text)
	if err != nil && d.UUIDVersion == 7 {
		return decoded, usageError{err}
	}
	return decoded, err
}

func (o *output) printDecoded(d view.Decoded, reset ids.Reset) error {
	return o.print(d, func(t table) {
		t.row("ID:", printable(d.ID))
		if d.Period != 0 {
			t.row("Period:", reset.Label(d.Period))
		}
		if d.Scope != "" {
			t.row("Scope:", printable(d.Scope))
		}
		if d.Number != nil {
			t.row("Number:", *d.Number)
		}
		if d.Shard != nil {
			t.row("Shard:", *d.Shard)
		}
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
