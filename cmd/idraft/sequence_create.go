package main

import (
	"context"
	"crypto/rand"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequenceCreate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a sequence",
		Long: `Create a sequence, or revive a deleted one where it left off.

Kinds:
  counter    1, 2, 3; the default
  scrambled  a counter in an order that hides volume (--scramble-bits, --scramble-digits)
  snowflake  IDs that carry their time (--snowflake)
  uuid       UUIDs (--uuid)

A Snowflake LAYOUT is twitter, discord, sonyflake, baidu, js53, or fields from
high bits to low, such as time:41,datacenter:5,worker:5,sequence:12.

Modes of a counter (the other kinds are unique):
  unique   no ID twice; the fastest, and a failover leaves a gap
  ordered  also, a call gets higher IDs than all calls that ended before it
  gapless  also, no gaps, and repeating a request key returns the same IDs`,
		Example: `  idraft sequence create orders
  idraft sequence create invoices --mode gapless --start 1000
  idraft sequence create users --start 2 --increment 3 --max 2147483647
  idraft sequence create tickets --mode ordered --prefix ticket- --width 10
  idraft sequence create receipts --scramble-digits 12
  idraft sequence create events --snowflake twitter --datacenter 3
  idraft sequence create sessions --uuid v7`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	fields := addDefinition(cmd, ids.DefineCounter(""))
	kind := addKind(cmd)
	ifMissing := cmd.Flags().Bool("if-missing", false, "succeed if it exists and agrees in the fields that never change")

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		definition := fields.message(args[0])
		if err := kind.apply(definition); err != nil {
			return usageError{err}
		}
		if _, err := definition.AsDefinition(); err != nil {
			return usageError{err}
		}
		reply, err := admin(c).CreateSequence(ctx, &idraftv1.CreateSequenceRequest{
			Definition: definition,
			IfMissing:  *ifMissing,
			RequestId:  rand.Text(),
		})
		if err != nil {
			return err
		}
		switch {
		case !reply.GetCreated():
			p.notef("Sequence %q already exists; nothing changed.", args[0])
		case reply.GetSequence().GetMark() > 0:
			p.notef("Revived the deleted sequence %q; it goes on from its old mark.", args[0])
		default:
			p.notef("Created sequence %q.", args[0])
		}
		p.warn(reply.GetWarnings())
		return r.printSequence(reply.GetSequence())
	})
	return cmd
}
