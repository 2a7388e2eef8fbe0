package client

import (
	"context"
	"errors"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// beyondAnyZone is more than the time by which a day begins sooner or later in some zone than
	// in UTC.
	beyondAnyZone = 24 * time.Hour
	// The pause after ErrClock doubles from minClockPause to maxClockPause.
	minClockPause = time.Millisecond
	maxClockPause = time.Minute
)

// period is a day, month or year of a sequence that resets, as the cluster has described it, so
// the client needs no zone data. It is zero for any other sequence.
type period struct {
	first ids.Date
	// end has no monotonic reading, so it is always compared by the wall clock.
	end time.Time
}

func (p period) endedAt(now time.Time) bool { return !now.Before(p.end) }

// fetch gets a refill from the cluster. Unless the handle has a date, it never returns a period
// that has ended by the client's clock: it asks for the next one by date, and fails with ErrClock
// if that is not enough.
//
// It always asks for the cluster's current period first, so that the client follows the cluster
// as soon as their clocks allow. While that is likely to be in vain, it asks for only one number.
func (r *refill) fetch(ctx context.Context, s *Sequence) (grant, error) {
	d, now := s.definition.Load(), s.client.config.Now
	req := rangeRequest{sequence: s, count: r.count, date: s.date, finishes: d.NeedsFinishing(), refill: true}
	if r.ahead {
		req.count = 1
	}
	current, err := s.client.batcher.do(ctx, req)
	if err != nil || current.period.first == 0 || s.date != 0 {
		return current, err
	}
	if r.ahead = current.period.endedAt(now()); !r.ahead {
		return current, nil
	}

	req.count, req.date = r.count, d.Reset.Add(current.period.first, 1)
	if now().Before(d.Reset.Add(req.date, 1).UTC().Add(2 * beyondAnyZone)) { // or it has ended too, even with a skipped day
		next, err := s.client.batcher.do(ctx, req)
		if errors.Is(err, ids.ErrInvalid) && d.Reset == ids.Daily { // the zone may skip that day
			req.date = d.Reset.Add(req.date, 1)
			next, err = s.client.batcher.do(ctx, req)
		}
		if err == nil && !next.period.endedAt(now()) || err != nil && !errors.Is(err, ids.ErrInvalid) {
			return next, err
		}
	}
	return grant{}, ids.ErrClock.Errorf("this machine's clock reads %s, more than a period ahead of the cluster, which is still in %s until %s: "+
		"set the clock that is wrong, or choose a date",
		now().UTC().Format(time.RFC3339), d.SeriesName(s.series(current.period)), current.period.end.Format(time.RFC3339))
}

// clockRefusal is the ErrClock of a refill, which later callers get without another refill for a
// while. Each refill costs a number, so a caller that retried in a loop would otherwise use up a
// narrow format for all clients.
type clockRefusal struct {
	err error
	// reading is what the client's clock read then.
	reading time.Time
	pause   time.Duration
	until   time.Time
}

// next returns the refusal that follows r, which is nil before the first.
func (r *clockRefusal) next(err error, reading time.Time) *clockRefusal {
	var pause time.Duration
	if r != nil {
		pause = min(max(2*r.pause, minClockPause), maxClockPause)
	}
	return &clockRefusal{err: err, reading: reading.Round(0), pause: pause, until: time.Now().Add(pause)}
}

// stands reports whether the refusal still applies. Setting the clock back ends it at once.
func (r *clockRefusal) stands(now func() time.Time) bool {
	return r != nil && time.Now().Before(r.until) && !now().Before(r.reading)
}

// seenPeriod is how far a handle has seen its series get in one period.
type seenPeriod struct {
	period period
	// firstDay is period.first as it is sent.
	firstDay string
	// position is just past the highest range that the handle has received.
	position ids.Position
}

// seenPeriods holds what a handle has seen in the two periods that it used last, the latest first.
// One of them is sent with every request, and every reply is compared with them, to detect a
// cluster that has gone backwards. Two cover the turn of a period, when a handle uses both.
type seenPeriods [2]seenPeriod

// toSend returns what to send with a request for a period, or for the current one if that is zero.
func (s *seenPeriods) toSend(first ids.Date) *seenPeriod {
	if first != 0 && s[1].period.first == first {
		return &s[1]
	}
	return &s[0]
}

// record stores seen. A request with a key may have got its old range, whose period has ended.
// That period does not take first place from a later one.
func (s *seenPeriods) record(seen seenPeriod, keyed bool, now func() time.Time) {
	switch {
	case seen.period.first == s[0].period.first:
		s[0] = seen
	case keyed && seen.period.first < s[0].period.first && seen.period.endedAt(now()):
		s[1] = seen
	default:
		s[0], s[1] = seen, s[0]
	}
}

// seenIn checks the period of a reply, and returns it with what the handle has seen of it. Only the
// batcher's goroutine may call it.
func (s *Sequence) seenIn(d *definition, m *idraftv1.Period) (seenPeriod, error) {
	if d.Reset == ids.Never {
		if m != nil {
			return seenPeriod{}, badReply("a range of sequence %q, which does not reset, came with a period", s.name)
		}
		return s.seen[0], nil
	}
	seen := seenPeriod{firstDay: m.GetFirstDay()}
	for _, known := range s.seen {
		if known.firstDay == seen.firstDay && known.period.first != 0 {
			seen = known
		}
	}
	// The end changes if the leader's zone data does.
	if end := m.GetEndTime().AsTime(); seen.period.first == 0 || !end.Equal(seen.period.end) {
		first, err := ids.ParseDate(seen.firstDay)
		nominalEnd := d.Reset.Add(first, 1).UTC()
		if err != nil || first == 0 || first != d.Reset.Period(first) || m.GetEndTime() == nil || end.Sub(nominalEnd).Abs() > beyondAnyZone {
			return seenPeriod{}, badReply("%.40q, ending at %s, is no period of sequence %q, which resets %v", seen.firstDay, end.Format(time.RFC3339), s.name, d.Reset)
		}
		seen.period = period{first: first, end: end}
		if err := d.formatter.CheckSeries(s.series(seen.period)); err != nil {
			return seenPeriod{}, badReply("%v", err)
		}
	}
	return seen, nil
}
