package fsm

import (
	"math"
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// usagePeriod is a whole day, so that the rate spans busy and quiet hours.
	usagePeriod = Millis(24 * time.Hour / time.Millisecond)
	// shortestSpan is the least time over which a rate is averaged. Without it, a new
	// sequence's first window would give a huge rate.
	shortestSpan = time.Minute
)

// usage remembers where the mark stood one to two periods ago, from which the rate
// follows. It holds only integers, since floating point may differ between members.
type usage struct {
	older, newer checkpoint
	// window is the size of the last reservation.
	window ids.Position
}

type checkpoint struct {
	at   Millis
	mark ids.Position
}

func newUsage(now Millis, mark ids.Position) usage {
	return usage{older: checkpoint{now, mark}, newer: checkpoint{now, mark}}
}

func (u *usage) fields(c *codec) {
	number(c, &u.older.at)
	number(c, &u.older.mark)
	number(c, &u.newer.at)
	number(c, &u.newer.mark)
	number(c, &u.window)
}

// observe starts a new checkpoint when a period has passed.
func (u *usage) observe(now Millis, mark ids.Position) {
	switch {
	case now < u.older.at-usagePeriod: // a clock that was far ahead has been put right
		*u = newUsage(now, mark)
	case now-u.newer.at >= usagePeriod:
		u.older, u.newer = u.newer, checkpoint{now, mark}
	}
}

// skip keeps a raise from counting as demand.
func (u *usage) skip(count ids.Position) {
	u.older.mark += count
	u.newer.mark += count
}

// Rate returns how many values the sequence has lately reserved per second.
func (s *Sequence) Rate(now time.Time) float64 {
	span := max(now.Sub(s.usage.older.at.Time()), shortestSpan)
	return float64(s.reserved()-s.usage.older.mark) / span.Seconds()
}

// SeriesRate is at least the [Sequence.Rate] of the busiest series, and at most that of all
// together. No series can have reserved more than the highest mark, in one period.
func (s *Sequence) SeriesRate(now time.Time) float64 {
	if !s.HasSeries() {
		return s.Rate(now)
	}
	span := max(s.withinPeriod(now.Sub(s.usage.older.at.Time())), shortestSpan)
	return min(s.Rate(now), float64(s.Mark)/span.Seconds())
}

// withinPeriod cuts a duration to the longest that one period of s lasts.
func (s *Sequence) withinPeriod(d time.Duration) time.Duration {
	const day = 24 * time.Hour
	switch s.Reset {
	case ids.Daily:
		return min(d, day)
	case ids.Monthly:
		return min(d, 31*day)
	case ids.Yearly:
		return min(d, 366*day)
	default:
		return d
	}
}

// Used returns how full the column that holds the IDs is, from 0 to 1; for
// Snowflake, the share of the layout's time that has passed.
//
// The values below the start count as used, since a high start usually continues the
// IDs of another system. A counter thus reads the same whether it was started, advanced
// or imported at an ID.
func (s *Sequence) Used(now time.Time) float64 {
	if layout := s.Snowflake.Layout; s.Kind == ids.Snowflake {
		return min(1, max(0, float64(layout.TickAt(now))/float64(max(1, layout.Ticks()))))
	}
	below := ids.Position(max(0, s.First()-columnStart(s.Start, s.Max)) / s.Step())
	return float64(below+s.Mark) / float64(below+s.Capacity())
}

// columnStart returns the lowest ID of the space in which a sequence from start to last lies.
// That is 1, unless the two give the IDs a shape that lower numbers never had: a number of
// digits (100000 to 999999), or leading digits (20270000 to 20279999).
func columnStart(start, last int64) int64 {
	// block is the least power of ten within which start and last have the same leading digits.
	block, first := uint64(1), uint64(start)
	for first/block != uint64(last)/block {
		block *= 10
	}
	switch end := uint64(last) + 1; {
	case end == block && first == block/10:
		return start
	case block > 1 && end%block == 0 && !isPowerOfTen(end):
		return int64(end-block) + 1
	}
	return 1
}

func isPowerOfTen(n uint64) bool {
	for n%10 == 0 {
		n /= 10
	}
	return n == 1
}

// ExhaustTime returns when the sequence will run out at its rate. It reports
// false if that is never, or after the year 9999.
func (s *Sequence) ExhaustTime(now time.Time) (time.Time, bool) {
	if s.Kind == ids.Snowflake {
		return s.Snowflake.Layout.End(), true
	}
	left := s.Capacity() - s.Mark
	if left == 0 {
		return now, true
	}
	at := float64(now.Unix()) + float64(left)/s.Rate(now)
	if at >= float64(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).Unix()) {
		return time.Time{}, false
	}
	return time.Unix(int64(at), 0), true
}

// SuggestSkip is a generous estimate of how many values the sequence has reserved between
// a backup and now. It assumes ten times the rate in the backup, or twice the rate that
// the last window was sized for if that is more, and adds two windows.
//
// The backup knows nothing of a later burst, so in every mode the estimate is at least
// burstSkip. A gapless sequence is no exception: any skip leaves a gap in it, and only one
// that is too low repeats IDs.
//
// With series, the estimate is for the busiest one, which is in use for one period at most.
func (s *Sequence) SuggestSkip(backup, now time.Time) ids.Position {
	if !s.Kind.Counts() {
		return 0
	}
	const windowSeconds = 3
	window := float64(max(s.usage.window, ids.Position(s.RangeSize)))
	rate := max(10*s.SeriesRate(backup), 2*float64(s.usage.window)/windowSeconds)
	skip := ids.Position(min(rate*max(0, s.withinPeriod(now.Sub(backup)).Seconds())+2*window, 1<<62))
	return max(skip, s.burstSkip())
}

// burstSkip is a billion values, or a hundred of the largest ranges if that is more. It
// never spends more than a thousandth of what the sequence has left.
func (s *Sequence) burstSkip() ids.Position {
	const ranges = 100
	largest := min(ids.Position(s.MaxRange), math.MaxInt64/ranges)
	left := s.Capacity()
	if !s.HasSeries() { // or else the other series have more left than the fullest
		left -= s.Mark
	}
	return min(max(1e9, ranges*largest), left/1000)
}
