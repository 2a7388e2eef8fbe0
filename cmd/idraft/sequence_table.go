package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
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

// sequenceTable prints a sequence for create, update, advance and show.
func sequenceTable(t table, s view.Sequence) {
	t.row("Name:", s.Name)
	if s.Description != "" {
		t.row("Description:", s.Description)
	}
	t.row("Kind:", describeKind(s))
	t.row("Mode:", s.Mode)
	if s.Prefix != "" {
		t.row("Prefix:", s.Prefix)
	}
	if s.Width != 0 {
		t.row("Width:", s.Width)
	}
	featureRows(t, s)
	if s.CreateTime != nil {
		t.row("Created:", s.CreateTime.Format(time.RFC3339))
	}
	switch {
	case s.Mark != nil:
		countingRows(t, s)
		seriesRows(t, s)
	case s.Snowflake != nil:
		snowflakeRows(t, s)
		leaseRows(t, s.Leases)
	}
}

func describeKind(s view.Sequence) string {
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

// featureRows prints what the sequence has of a format, shards, series and a ledger.
func featureRows(t table, s view.Sequence) {
	if s.Format != "" {
		t.row("Format:", s.Format)
	}
	if s.Shards != 0 {
		t.row("Shards:", s.Shards)
	}
	if s.Reset != ids.Never {
		t.row("Reset:", s.Reset)
		t.row("Zone:", s.Zone)
		t.row("Keep periods:", fmt.Sprintf("%d (the oldest open one is %s)", s.KeepPeriods, s.Reset.Label(s.OldestPeriod)))
	}
	if s.Scoped {
		t.row("Scoped:", "yes")
		t.row("Max series:", s.MaxSeries)
	}
	if s.SeriesCount != nil {
		t.row("Series:", *s.SeriesCount)
	}
	if s.LedgerRows != nil {
		t.row("Ledger:", fmt.Sprintf("%d of at most %d rows", *s.LedgerRows, s.MaxLedgerRows))
	}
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
	// With a format or series, a counter's value is only a part of what tells an ID from the others.
	value, where := "ID", ""
	if s.Format != "" || s.HasSeries() {
		value = "number"
	}
	if s.HasSeries() {
		where = " in the fullest series"
	}
	switch {
	case *s.Mark == 0:
		t.row("Mark:", "0 (nothing reserved)")
	case s.LastReserved == nil:
		t.row("Mark:", fmt.Sprintf("%d (how many IDs are reserved)", *s.Mark))
	default:
		t.row("Mark:", fmt.Sprintf("%d (reserved up to %s %d%s)", *s.Mark, value, *s.LastReserved, where))
	}
	if id, ok := s.CeilingID(); ok {
		t.row("Ceiling:", fmt.Sprintf("%d (up to %s %d before the archive must store another record)", *s.Ceiling, value, id))
	} else if s.Ceiling != nil {
		t.row("Ceiling:", fmt.Sprintf("%d (how many IDs may be reserved before the archive must store another record)", *s.Ceiling))
	}
	if s.Held && s.HasSeries() {
		t.row("Held:", "yes, until its series are given their next numbers from your books: "+releaseSeriesAdvice)
	} else if s.Held {
		t.row("Held:", "yes, until it is given the next ID from your books: "+releaseAdvice)
	}
	t.row("Used:", percent(*s.Used)+where)
	t.row("Rate:", fmt.Sprintf("%.2f/s", *s.Rate))
	t.row("Exhaustion:", exhaustion(s, "not in sight at this rate"))
}

// seriesRows lists the series, if they were asked for, in the columns that the sequence needs.
func seriesRows(t table, s view.Sequence) {
	if s.Series == nil {
		return
	}
	t.row()
	if len(s.Series) == 0 {
		t.row("No series to list: one begins at its first use.")
		return
	}
	resets := s.Reset != ids.Never
	withCeilings := slices.ContainsFunc(s.Series, func(x view.Series) bool { return x.Ceiling != nil || x.Held })
	t.row(onlyIf(resets, "PERIOD"), onlyIf(s.Scoped, "SCOPE"), "MARK", "RESERVED UP TO", onlyIf(withCeilings, "CEILING"))
	for _, x := range s.Series {
		t.row(onlyIf(resets, s.Reset.Label(x.Period)), onlyIf(s.Scoped, printable(x.Scope)), x.Mark, orDash(x.LastReserved),
			onlyIf(withCeilings, ceilingCell(x.Ceiling, x.Held)))
	}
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
	t.row("WORKER", "HOLDER", "SINCE", "UNTIL", "TOKEN")
	for _, h := range leases {
		t.row(h.Worker, cmp.Or(h.Holder, "-"), h.StartTime.Format(time.RFC3339), h.EndTime.Format(time.RFC3339), cmp.Or(h.Token, "-"))
	}
}

// sequenceListTable has the columns SERIES and CEILING only if some sequence needs them.
func sequenceListTable(t table, all []view.Sequence) {
	withSeries := slices.ContainsFunc(all, view.Sequence.HasSeries)
	withCeilings := slices.ContainsFunc(all, func(s view.Sequence) bool { return s.Ceiling != nil || s.Held })
	t.row("NAME", "MODE", "KIND", onlyIf(withSeries, "SERIES"), "MARK", onlyIf(withCeilings, "CEILING"), "USED", "EXHAUSTION", "DESCRIPTION")
	for _, s := range all {
		used := "-"
		if s.Used != nil {
			used = percent(*s.Used)
		}
		t.row(s.Name, s.Mode, s.Kind, onlyIf(withSeries, orDash(s.SeriesCount)), orDash(s.Mark), onlyIf(withCeilings, ceilingCell(s.Ceiling, s.Held)),
			used, exhaustion(s, "-"), cmp.Or(s.Description, "-"))
	}
}

func ceilingCell(ceiling *uint64, held bool) any {
	if held {
		return "held"
	}
	return orDash(ceiling)
}

// exhaustion returns the day on which s will run out, or the text never if no such day
// is in sight.
func exhaustion(s view.Sequence, never string) string {
	if s.ExhaustTime == nil {
		return cmp.Or(s.Exhausted(), never)
	}
	return cmp.Or(s.Exhausted(), s.ExhaustTime.Format(time.DateOnly))
}
