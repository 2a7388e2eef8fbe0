package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// aboutAYear is far more than the days that pass in a run, and less than a jump by one year.
const aboutAYear = 300 * 24 * time.Hour

// Coverage counts what a history gave the rules for series, shards and ledgers to check.
type Coverage struct {
	// These count the series of each mode that issued numbers.
	UniqueSeries  int `json:"unique_series"`
	OrderedSeries int `json:"ordered_series"`
	GaplessSeries int `json:"gapless_series"`
	// Turned counts the periods that callers without a date got, if they got the one before too.
	Turned int `json:"periods_turned"`
	// Closed counts the periods that issued numbers and were refused as closed.
	Closed int `json:"periods_closed"`
	// YearsAhead counts the days that issued numbers because cluster time was a year or more ahead.
	YearsAhead int `json:"periods_years_ahead"`
	// ShardedIDs counts the IDs that were taken with a shard key.
	ShardedIDs int64 `json:"sharded_ids"`
	// LedgerRows counts the rows that were compared with the history, and VoidRows the voided among them.
	LedgerRows int `json:"ledger_rows"`
	VoidRows   int `json:"void_rows"`
}

// Add adds the counts of another history.
func (c *Coverage) Add(other Coverage) {
	c.UniqueSeries += other.UniqueSeries
	c.OrderedSeries += other.OrderedSeries
	c.GaplessSeries += other.GaplessSeries
	c.Turned += other.Turned
	c.Closed += other.Closed
	c.YearsAhead += other.YearsAhead
	c.ShardedIDs += other.ShardedIDs
	c.LedgerRows += other.LedgerRows
	c.VoidRows += other.VoidRows
}

// cover adds what one sequence has shown.
func (c *Coverage) cover(s *sequence) {
	for _, g := range s.grants {
		if g.op.ShardKey != 0 {
			c.ShardedIDs += g.op.Count
		}
	}
	if s.HasSeries() {
		series := map[ids.Mode]*int{ids.Unique: &c.UniqueSeries, ids.Ordered: &c.OrderedSeries, ids.Gapless: &c.GaplessSeries}[s.Mode]
		for range s.counters() {
			*series++
		}
	}
	if s.Reset != ids.Never {
		c.coverPeriods(s)
	}
	rows, _ := s.ledger()
	c.LedgerRows += len(rows)
	for _, row := range rows {
		if row.Skipped == 0 && row.Reason != "" {
			c.VoidRows++
		}
	}
}

func (c *Coverage) coverPeriods(s *sequence) {
	used, undated, refused := map[ids.Date]bool{}, map[ids.Date]bool{}, map[ids.Date]bool{}
	var first ids.Date
	for _, g := range s.grants {
		used[g.op.Period], first = true, min(cmp.Or(first, g.op.Period), g.op.Period)
		if g.op.Date == 0 && g.op.Key == 0 {
			undated[g.op.Period] = true
		}
	}
	for i := range s.ops {
		if op := &s.ops[i]; op.Outcome == history.Closed {
			refused[s.Reset.Period(op.Date)] = true
		}
	}
	for period := range used {
		if undated[period] && undated[s.Reset.Add(period, -1)] {
			c.Turned++
		}
		if refused[period] {
			c.Closed++
		}
		if s.Reset == ids.Daily && period.UTC().Sub(first.UTC()) > aboutAYear {
			c.YearsAhead++
		}
	}
}

// enoughCoverage makes a run inconclusive if its sequences have periods, shards or a ledger, and the
// rules for those had nothing to check. The series of each mode are left to enoughSuccesses.
func enoughCoverage(run *history.Run, r *Result) {
	var resets, shards, ledger bool
	for _, def := range run.Sequences {
		resets, shards, ledger = resets || def.Reset != ids.Never, shards || def.Shards != 0, ledger || def.Ledger
	}
	c := r.Coverage
	if resets && c.Turned == 0 {
		r.tooShort("no period was seen to turn in %d days", run.Days)
	}
	if resets && c.Closed == 0 {
		r.tooShort("no period that was used was seen to close in %d days", run.Days)
	}
	if resets && c.YearsAhead == 0 && slices.Contains(run.Kinds, "date") {
		r.tooShort("no number was issued while cluster time was years ahead")
	}
	if shards && c.ShardedIDs == 0 {
		r.tooShort("no ID was taken with a shard key")
	}
	if ledger && c.LedgerRows == 0 {
		r.tooShort("no row of a ledger was compared with the history")
	}
}
