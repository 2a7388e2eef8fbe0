package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// releaseSeriesAdvice is releaseAdvice for a sequence with series.
const releaseSeriesAdvice = "idraft sequence advance NAME [--scope TEXT] [--date DATE] --to N, then: idraft sequence release NAME"

func newSequenceRelease(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release NAME",
		Short: "Free all the series of a sequence that a recovery has held",
		Long: `Free all the series of a gapless sequence that a recovery has held.

The cluster may have forgotten the last numbers of any series, and whole series too.
So first give every series that has numbers in your books its next one, with
'idraft sequence advance' or the recovery's --next-file.

This command frees the rest. A series that the cluster knows goes on from the last
number that it remembers, and any other starts anew. If your books have more, those
numbers are issued again.`,
		Example: `  idraft sequence advance invoices --scope acme --date 2027-01-01 --to 10452
  idraft sequence release invoices`,
		Args: sequenceArguments(),
	}
	r := addRemote(p, cmd)
	confirm := addConfirmation(p, cmd)

	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		reply, err := admin(c).GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: name})
		if err != nil {
			return err
		}
		held := reply.GetSequence().GetHeld()
		if !held {
			p.notef("Sequence %q is not held; nothing changed.", name)
		} else if err := releaseSeries(ctx, p, admin(c), reply.GetSequence(), confirm); err != nil {
			return err
		}
		return r.print(struct {
			Name     string `json:"name"`
			Released bool   `json:"released"`
		}{name, held}, func(table) {})
	})
	return cmd
}

// releaseSeries says which series of a held sequence are still held, asks, and frees them.
func releaseSeries(ctx context.Context, p *process, admin idraftv1.AdminServiceClient, s *idraftv1.Sequence, confirm func(context.Context, string) error) error {
	def, err := s.GetDefinition().AsDefinition()
	if err != nil {
		return err
	}
	if !def.HasSeries() {
		return fmt.Errorf("sequence %q has no series to release: give it the next ID from your books with `%s`", def.Name, releaseAdvice)
	}
	held := 0
	for request, more := (&idraftv1.ListSeriesRequest{Name: def.Name}), true; more; more = request.GetPageToken() != "" {
		page, err := admin.ListSeries(ctx, request)
		if err != nil {
			return err
		}
		for _, series := range page.GetSeries() {
			if series.GetHeld() {
				held++
			}
		}
		request.PageToken = page.GetNextPageToken()
	}
	p.notef("%d of the %d series that the cluster knows have not been given a next number, and would go on from\n"+
		"the last that it remembers. Any other series would start anew. `idraft sequence show` lists them.", held, s.GetSeriesCount())
	if err := confirm(ctx, fmt.Sprintf("release all the series of %q", def.Name)); err != nil {
		return err
	}
	if _, err := admin.ReleaseSequence(ctx, &idraftv1.ReleaseSequenceRequest{Name: def.Name}); err != nil {
		return err
	}
	p.notef("Released all the series of %q.", def.Name)
	return nil
}
