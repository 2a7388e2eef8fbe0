package fsm

import (
	"fmt"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/calendar"
)

// The history that a recovery has lost may have had any scope, in any period that it reached. So
// a skip applies in three places: to each series, to each period for its unborn series, and
// to the sequence for the periods that have no record yet.

// clockMargin is how far the old cluster's clock may have been ahead of the one that dates a recovery.
const clockMargin = time.Hour

// skipped is where a recovery's skip starts the periods that have no record.
type skipped struct {
	base ids.Position
	// through is the last such period. Later ones start at 0 again.
	through ids.Date
}

// baseOf returns the base of a period that has no record.
func (k skipped) baseOf(period ids.Date) ids.Position {
	if period > k.through {
		return 0
	}
	return k.base
}

// latestPeriod returns the latest period that a cluster can have issued from by a given time. It
// follows the leader's rule for a date that a caller gives, and is zero unless s resets.
func (s *Sequence) latestPeriod(at time.Time) ids.Date {
	if s.Reset == ids.Never {
		return 0
	}
	c, err := calendar.For(s.Definition)
	if err != nil {
		// No zone is a whole day ahead of UTC, or skips more than one.
		return s.Reset.Add(max(s.Reset.Period(ids.DateOf(at.UTC().AddDate(0, 0, 2))), s.Reached()), 1)
	}
	return c.Next(max(c.Period(at.Add(clockMargin)), s.Reached()))
}

// beyondAnyMax is the position at which every counter is exhausted.
const beyondAnyMax ids.Position = 1 << 63

// plus adds count to p, and stops at beyondAnyMax.
func plus(p, count ids.Position) ids.Position { return p + min(count, beyondAnyMax-p) }

// skipSeries moves the periods without a record past a skip, up to and including a period.
func (s *Sequence) skipSeries(skip ids.Position, through ids.Date) {
	if skip == 0 {
		return
	}
	earlier := s.series.skipped
	s.series.skipped = skipped{base: plus(earlier.baseOf(s.Floor()), skip), through: max(earlier.through, through)}
	s.Mark = min(plus(s.Mark, skip), s.Capacity())
	s.series.serial++
}

// seriesSkips holds the skip of each sequence with series. A state has its sequences before their
// periods and series.
type seriesSkips map[string]ids.Position

func (k seriesSkips) of(key []byte) (ids.Position, error) {
	name, _, ok := parseSeriesKey(key)
	skip, known := k[name]
	if !ok || !known {
		return 0, fmt.Errorf("%w: record %q belongs to no sequence", errMalformed, key)
	}
	return skip, nil
}

func (p *Period) recover(skip ids.Position) {
	p.base, p.Highest = plus(p.base, skip), plus(p.Highest, skip)
	p.ceiling = ceiling[ids.Position]{}
}

// recover also withdraws the release from an earlier hold, since more may have been lost since.
func (r *seriesRecord) recover(skip ids.Position) { r.mark, r.released = plus(r.mark, skip), false }
