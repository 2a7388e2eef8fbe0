package main

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequence(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:   "sequence",
		Short: "Create, inspect and change sequences",
		Example: `  idraft sequence create orders
  idraft sequence show orders`,
	},
		newSequenceAdvance(p),
		newSequenceCreate(p),
		newSequenceDelete(p),
		newSequenceList(p),
		newSequenceRelease(p),
		newSequenceShow(p),
		newSequenceUpdate(p),
	)
}

func newSequenceCreate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a sequence",
		Long: `Create a sequence. If one with this name was deleted, it continues where it left off,
unless that one never issued an ID.

Kinds:
  counter    1, 2, 3; the default
  scrambled  a counter in a secret order, which hides how many IDs you issue
             (--scramble-bits or --scramble-digits)
  snowflake  IDs that contain a timestamp (--snowflake)
  uuid       UUIDs (--uuid)

A Snowflake LAYOUT is twitter, discord, sonyflake, baidu, js53, or a list of fields
from the high bits to the low, such as time:41,datacenter:5,worker:5,sequence:12.

Modes of a counter (the other kinds are always unique):
  unique   no ID is issued twice; this is the fastest, and a failover leaves a gap
  ordered  as unique, and a call gets higher IDs than all calls that ended before it
  gapless  as ordered, with no gaps; repeating a request key returns the same IDs

Series: a counter that has --reset, --scoped or both counts apart for each period and
each scope. A series begins at its first use, for which an allocate token is enough.

Formats of a counter or scrambled sequence:
  {n}, {n:6}               the number, padded with zeros to a width
  {n:base32}, {n:base62}   the number in base 32 or 62; a width may follow: {n:base32:8}
  {yyyy} {yy} {mm} {dd}    the period
  {scope}                  the scope
  {check}                  a check character over what precedes it`,
		Example: `  idraft sequence create orders
  idraft sequence create invoices --mode gapless --start 1000
  idraft sequence create users --start 2 --increment 3 --max 2147483647
  idraft sequence create tickets --mode ordered --prefix ticket- --width 10
  idraft sequence create receipts --scramble-digits 12
  idraft sequence create events --snowflake twitter --datacenter 3
  idraft sequence create sessions --uuid v7
  idraft sequence create bills --mode gapless --ledger --scoped --reset yearly --format 'INV-{yyyy}-{n:6}'
  idraft sequence create parcels --reset daily --zone Asia/Shanghai --format '{yyyy}{mm}{dd}{n:6}'
  idraft sequence create coupons --scramble-bits 40 --format '{n:base32:8}{check}'
  idraft sequence create payments --shards 16`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	fields := addCreateFlags(cmd)
	ifMissing := cmd.Flags().Bool("if-missing", false, "succeed if the sequence already exists and the fields that never change are the same; warn if others differ")

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		definition, err := fields.forCreate(ctx, c, args[0])
		if err != nil {
			return err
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

func newSequenceUpdate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update NAME",
		Short: "Change the limits, workers or description of a sequence",
		Long: `Change the fields that are given, and leave the others as they are.

Kind, mode, start, increment, prefix, width, format, reset, zone and shards never
change, nor does whether a sequence is scoped or keeps a ledger. Max cannot go below
a reserved ID. A Snowflake sequence can change its workers and horizon. A higher
--keep-periods opens no period that has been closed.`,
		Example: `  idraft sequence update orders --range-size 5000 --description "Web shop orders"
  idraft sequence update events --workers 0-511
  idraft sequence update bills --max-series 500000 --keep-periods 10`,
		Args: sequenceArguments(),
	}
	fields := addUpdateFlags(cmd)
	r := addRemote(p, cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		changes, err := fields.forUpdate(ctx, c, args[0])
		if err != nil {
			return err
		}
		reply, err := admin(c).UpdateSequence(ctx, &idraftv1.UpdateSequenceRequest{Definition: changes})
		if err != nil {
			return err
		}
		p.warn(reply.GetWarnings())
		return r.printSequence(reply.GetSequence())
	})
	return cmd
}

// definitionOf returns a sequence's definition. It asks the admin service, whose
// answer never includes a scrambling key.
func definitionOf(ctx context.Context, c *client.Client, name string) (ids.Definition, error) {
	reply, err := admin(c).GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: name})
	if err != nil {
		return ids.Definition{}, err
	}
	return reply.GetSequence().GetDefinition().AsDefinition()
}

func newSequenceDelete(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a sequence",
		Long: `Delete a sequence, so that it issues no more IDs. The cluster remembers its
definition and how far it had come. If you create it again, it continues from there
and never repeats an ID.

A sequence that never issued an ID frees its name for another definition, unless the
cluster has an archive or its restore guard is on.`,
		Example: "  idraft sequence delete orders --yes",
		Args:    sequenceArguments(),
	}
	r := addRemote(p, cmd)
	confirm := addConfirmation(p, cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		if err := confirm(ctx, fmt.Sprintf("delete sequence %q", name)); err != nil {
			return err
		}
		reply, err := admin(c).DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: name, RequestId: rand.Text()})
		if err != nil {
			return err
		}
		if reply.GetNameFreed() {
			p.notef("Deleted sequence %q. It never issued an ID, so its name can take another definition.", name)
		} else {
			p.notef("Deleted sequence %q. Its mark is kept: creating it again goes on from there.", name)
		}
		return r.print(map[string]string{"deleted": name}, func(table) {})
	})
	return cmd
}

func newSequenceList(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List all sequences",
		Long: `List all sequences. MARK is how many values have been reserved.

For a sequence that resets or is scoped, SERIES is how many series it has, and MARK,
USED and EXHAUSTION are those of the fullest. 'idraft sequence show' lists them.`,
		Example: "  idraft sequence list -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		all := []view.Sequence{}
		err := operate.EachSequence(ctx, admin(c), func(s *idraftv1.Sequence) { all = append(all, view.NewSequence(s)) })
		if err != nil {
			return err
		}
		if len(all) == 0 {
			p.notef("There are no sequences. Make one with: idraft sequence create NAME")
		}
		return r.print(view.Sequences{Sequences: all}, func(t table) { sequenceListTable(t, all) })
	})
	return cmd
}

func newSequenceShow(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Show a sequence and when it will run out",
		Long: `Show a sequence and when it will run out.

The mark is how many values have been reserved. It is ahead of the IDs in use,
because the leader reserves values in advance and clients hold unused ranges.
With an archive, the ceiling is how far the mark may rise until the next record.

For a Snowflake sequence, it also lists which client holds each leased worker.

For a sequence that resets or is scoped, it also lists the series of the open periods,
the oldest period first. --scope and --date narrow that list.`,
		Example: `  idraft sequence show orders
  idraft sequence show bills --scope acme
  idraft sequence show bills --date 2027 --all -o json`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	filter := addSeriesFlags(cmd)
	all := cmd.Flags().Bool("all", false, fmt.Sprintf("list every series, and not only the first %d", maxShownSeries))
	setScope(cmd.Flag("all"), oneCommand)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		reply, err := admin(c).GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: args[0]})
		if err != nil {
			return err
		}
		s, err := withSeries(ctx, c, view.NewSequenceInFull(reply), filter, *all)
		if err != nil {
			return err
		}
		err = r.print(s, func(t table) { sequenceTable(t, s) })
		if s.MoreSeries {
			p.notef("Only the first %d series are listed. Narrow the list with --scope or --date, or give --all.", maxShownSeries)
		}
		return err
	})
	return cmd
}
