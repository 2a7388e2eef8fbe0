package main

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func (o *output) printSequence(sequence *idraftv1.Sequence) error {
	s := view.NewSequence(sequence)
	return o.print(s, func(t table) { sequenceTable(t, s) })
}

func sequenceTable(t table, s view.Sequence) {
	t.row("Name:", s.Name)
	if s.Description != "" {
		t.row("Description:", s.Description)
	}
	t.row("Kind:", kindInFull(s))
	t.row("Mode:", s.Mode)
	if s.Prefix != "" {
		t.row("Prefix:", s.Prefix)
	}
	if s.Width != 0 {
		t.row("Width:", s.Width)
	}
	if s.CreateTime != nil {
		t.row("Created:", s.CreateTime.Format(time.RFC3339))
	}
	switch {
	case s.Mark != nil:
		countingRows(t, s)
	case s.Snowflake != nil:
		snowflakeRows(t, s)
		leaseRows(t, s.Leases)
	}
}

func kindInFull(s view.Sequence) string {
	switch {
	case s.ScrambleBits != 0:
		return fmt.Sprintf("%s, %d bits", s.Kind, s.ScrambleBits)
	case s.ScrambleDigits != 0:
		return fmt.Sprintf("%s, %d digits", s.Kind, s.ScrambleDigits)
	case s.UUIDVersion != 0:
		return fmt.Sprintf("%s v%d", s.Kind, s.UUIDVersion)
	}
	return s.Kind
}

func countingRows(t table, s view.Sequence) {
	if s.Start != nil {
		t.row("Start:", *s.Start)
		t.row("Increment:", s.Increment)
		t.row("Max:", *s.Max)
	}
	t.row("Range size:", s.RangeSize)
	t.row("Max range:", s.MaxRange)
	if s.Mode == ids.Gapless.String() {
		t.row("Key retention:", s.KeyRetention)
	}
	switch {
	case *s.Mark == 0:
		t.row("Mark:", "0 (nothing reserved)")
	case s.LastReserved == nil:
		t.row("Mark:", fmt.Sprintf("%d (how many IDs are reserved)", *s.Mark))
	default:
		t.row("Mark:", fmt.Sprintf("%d (reserved up to ID %d)", *s.Mark, *s.LastReserved))
	}
	t.row("Used:", percent(*s.Used))
	t.row("Rate:", fmt.Sprintf("%.2f/s", *s.Rate))
	t.row("Exhaustion:", exhaustion(s, "not in sight at this rate"))
}

func snowflakeRows(t table, s view.Sequence) {
	f := s.Snowflake
	t.row("Layout:", f.Layout)
	t.row("Tick:", f.Tick)
	t.row("Epoch:", f.Epoch)
	t.row("Ends:", f.EndTime.Format(time.DateOnly))
	t.row("Used:", percent(*s.Used)+" of the layout's time")
	t.row("Rate per worker:", strconv.FormatFloat(math.Round(f.WorkerRate*100)/100, 'f', -1, 64)+" IDs/s")
	t.row("Workers:", fmt.Sprintf("%d-%d", f.FirstWorker, f.LastWorker))
	t.row("Horizon:", f.Horizon)
	t.row("Clock policy:", f.ClockPolicy)
	if f.MaxWait != "" {
		t.row("Max wait:", f.MaxWait)
	}
}

func leaseRows(t table, leases []view.Lease) {
	if leases == nil {
		return
	}
	t.row()
	if len(leases) == 0 {
		t.row("No worker is held.")
		return
	}
	t.row("WORKER", "HOLDER", "SINCE", "UNTIL")
	for _, h := range leases {
		t.row(h.Worker, cmp.Or(h.Holder, "-"), h.StartTime.Format(time.RFC3339), h.EndTime.Format(time.RFC3339))
	}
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
	case s.LastReserved != nil && *s.Max-*s.LastReserved < s.Increment,
		s.Kind == ids.Scrambled.String() && *s.Used >= 1:
		return "all reserved"
	case s.ExhaustTime == nil:
		return never
	}
	return s.ExhaustTime.Format(time.DateOnly)
}
