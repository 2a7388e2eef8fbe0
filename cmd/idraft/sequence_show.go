package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func newSequenceShow(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Show a sequence and when it will run out",
		Long: `Show a sequence and when it will run out.

The mark counts reserved values. It runs ahead of the IDs in use by the leader's
window and the ranges that clients hold.`,
		Example: "  idraft sequence show orders",
		Args:    sequenceArguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = r.connected(func(ctx context.Context, c *client.Client, args []string) error {
		reply, err := admin(c).GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: args[0]})
		if err != nil {
			return err
		}
		return r.printSequence(reply.GetSequence())
	})
	return cmd
}

func (o *output) printSequence(sequence *idraftv1.Sequence) error {
	s := view.NewSequence(sequence)
	return o.print(s, func(t table) {
		t.row("Name:", s.Name)
		if s.Description != "" {
			t.row("Description:", s.Description)
		}
		t.row("Mode:", s.Mode)
		t.row("Start:", s.Start)
		t.row("Increment:", s.Increment)
		t.row("Max:", s.Max)
		t.row("Range size:", s.RangeSize)
		t.row("Max range:", s.MaxRange)
		if s.Mode == ids.Gapless.String() {
			t.row("Key retention:", s.KeyRetention)
		}
		if s.CreateTime != nil {
			t.row("Created:", s.CreateTime.Format(time.RFC3339))
		}
		if s.LastReserved == nil {
			t.row("Mark:", "0 (nothing reserved)")
		} else {
			t.row("Mark:", fmt.Sprintf("%d (reserved up to ID %d)", s.Mark, *s.LastReserved))
		}
		t.row("Used:", percent(s.Used))
		t.row("Rate:", fmt.Sprintf("%.2f/s", s.Rate))
		t.row("Exhaustion:", exhaustion(s, "not in sight at this rate"))
	})
}

// percent rounds down, so that 100% means that nothing is left to reserve.
func percent(share float64) string {
	if 0 < share && share < 0.0001 {
		return "<0.01%"
	}
	const slack = 1e-9 // 0.57 × 10000 falls just short of 5700
	return fmt.Sprintf("%.2f%%", math.Floor(share*10000+slack)/100)
}

// exhaustion returns the day on which s will run out, or else never.
func exhaustion(s view.Sequence, never string) string {
	switch {
	case s.LastReserved != nil && s.Max-*s.LastReserved < s.Increment:
		return "all reserved"
	case s.ExhaustTime == nil:
		return never
	}
	return s.ExhaustTime.Format(time.DateOnly)
}
