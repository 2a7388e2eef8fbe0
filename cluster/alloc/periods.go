package alloc

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/calendar"
)

// Period is a period of a sequence that resets. It is zero for any other sequence.
type Period struct {
	First ids.Date
	// End is the first moment after it.
	End time.Time
}

// periods is what the leader knows of the periods of one sequence.
type periods struct {
	calendar calendar.Calendar
	// floor is the oldest open period, as an [ids.Date]. It may lag for a moment behind that of
	// the FSM, which is the one that keeps a closed period from being used again.
	floor atomic.Uint32
	// reached is [fsm.Sequence.Reached].
	reached atomic.Uint32
	// last spares most requests the search for the end of their period.
	last atomic.Pointer[Period]
}

func newPeriods(s *fsm.Sequence) (*periods, error) {
	c, err := calendar.For(s.Definition)
	p := &periods{calendar: c}
	p.raiseFloor(s)
	return p, err
}

// raiseFloor has one caller at a time, since results are delivered on one goroutine.
func (p *periods) raiseFloor(s *fsm.Sequence) {
	p.reached.Store(max(p.reached.Load(), uint32(s.Reached())))
	p.floor.Store(max(p.floor.Load(), uint32(s.Floor())))
}

// choosePeriod returns the period for a date that a caller gave, or for none, at cluster time now.
// w is the own window of a sequence that resets.
//
// No ID's uniqueness depends on the clock. One that steps back continues an earlier series, or
// the oldest open one, and one that jumps ahead begins a later series early.
func (w *window) choosePeriod(date ids.Date, now time.Time) (ids.Date, error) {
	p, def := w.periods, w.fixed
	current, floor := p.calendar.Period(now), ids.Date(p.floor.Load())
	period := def.Reset.Period(date)
	switch {
	case date == 0:
		return max(current, floor), nil
	case period < floor:
		return 0, fsm.ErrClosed(w.named(def), period, floor)
	case date != p.calendar.Date(now) && p.calendar.Skips(date):
		return 0, ids.ErrInvalid.Errorf("there is no %v in the zone %s, whose calendar skips that day", date, def.Zone)
	case period <= current:
		return period, nil
	}
	if latest := p.calendar.Next(max(current, ids.Date(p.reached.Load()))); period > latest {
		return 0, ids.ErrInvalid.Errorf("period %s of sequence %q is not open yet: the latest open one is %s",
			def.Reset.Label(period), w.name, def.Reset.Label(latest))
	}
	return period, nil
}

// describe returns the period that begins on first. It is zero if p is nil.
func (p *periods) describe(first ids.Date) Period {
	if p == nil {
		return Period{}
	}
	last := p.last.Load()
	if last == nil || last.First != first {
		last = &Period{First: first, End: p.calendar.End(first)}
		p.last.Store(last)
	}
	return *last
}

// firstFloor returns the oldest open period of a new sequence that resets.
func (l *Leader) firstFloor(ctx context.Context, def ids.Definition) (ids.Date, error) {
	c, err := calendar.For(def)
	if err != nil {
		return 0, err
	}
	now, err := l.Now(ctx)
	return def.Reset.Add(c.Period(now), -def.KeepPeriods), err
}

const (
	// The leader looks for periods to close after a pause that grows with the number of sequences
	// that reset, so that looking never takes much of its time.
	closeInterval        = time.Second
	closeIntervalForEach = time.Millisecond
)

// closePeriods runs until the Leadership ends. It closes old periods and drops their series, also
// of sequences that get no more requests.
func (l *Leader) closePeriods() {
	ctx := l.leadership.Context()
	for count := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(closeInterval + time.Duration(count)*closeIntervalForEach):
		}
		count = 0
		var due []fsm.Command
		for s := range l.leadership.State().Resetting() {
			if ctx.Err() != nil {
				return
			}
			count++
			if cmd := l.closeCommand(ctx, &s); cmd != nil {
				due = append(due, cmd)
			}
			if len(due) == choreBatch {
				l.commitCloses(ctx, due)
				due = nil
			}
		}
		l.commitCloses(ctx, due)
	}
}

// closeCommand returns the command that s is due for, or nil.
func (l *Leader) closeCommand(ctx context.Context, s *fsm.Sequence) fsm.Command {
	if uptime := l.leadership.Uptime(); s.FloorMayRise(uptime) {
		c, zoneErr := calendar.For(s.Definition)
		now, clockErr := l.Now(ctx)
		if zoneErr == nil && clockErr == nil && s.FloorIsDue(c.Period(now), uptime) {
			return &fsm.ClosePeriods{Name: s.Name, Current: c.Period(now)}
		}
	}
	if l.leadership.State().HasClosedRecords(s) {
		return &fsm.ClosePeriods{Name: s.Name}
	}
	return nil
}

// commitCloses commits commands, and then more until the series of the closed periods are all
// dropped. What an error leaves undone is found again by the next look.
func (l *Leader) commitCloses(ctx context.Context, commands []fsm.Command) {
	for len(commands) > 0 {
		results, err := l.commitChores(ctx, commands, func(results []fsm.Result) {
			for _, r := range results {
				l.adoptFloor(&r.Sequence)
			}
		})
		if err != nil {
			return
		}
		commands = nil
		for _, r := range results {
			if l.leadership.State().HasClosedRecords(&r.Sequence) {
				commands = append(commands, &fsm.ClosePeriods{Name: r.Sequence.Name})
			}
		}
	}
}

// adoptFloor makes the leader refuse the periods that s has closed. Their windows are left to be
// evicted, since no request finds them any more.
func (l *Leader) adoptFloor(s *fsm.Sequence) {
	if w := l.windows.find(s.Name); w != nil && w.periods != nil {
		w.periods.raiseFloor(s)
	}
}
