package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newDecode(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decode {NAME | --snowflake LAYOUT} ID",
		Short: "Tell what an ID holds",
		Long: `Tell what an ID holds: the time, worker and sequence of a Snowflake ID, the time
of a UUID v7, or how many values come before a scrambled or counter ID.
It does not say whether the ID was ever issued.

With --snowflake in place of a sequence's name, it needs no cluster.`,
		Example: `  idraft decode events 1050118621198921728
  idraft decode --snowflake twitter 1050118621198921728 -o json`,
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
	// The arguments are checked here, since --snowflake may come from its variable.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := dependent(cmd, "snowflake", "epoch", "tick"); err != nil {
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
	layout, err := flags.layout()
	if err != nil {
		return view.Decoded{}, err
	}
	id, err := ids.Definition{}.Parse(text)
	if err != nil {
		return view.Decoded{}, err
	}
	parts, err := layout.Decode(id)
	return view.NewDecodedSnowflake(id, layout.Time(parts.Tick), parts), err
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
			t.row("Sequence:", *d.Sequence)
		}
		if d.Rollback != 0 {
			t.row("Rollback:", d.Rollback)
		}
	})
}
