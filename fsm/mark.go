package fsm

import (
	"math"

	"github.com/idraft/idraft/ids"
)

// Reserve raises the mark to give the leader a window: Count values, or as many
// as are left below the max and the ceiling, which may be none.
type Reserve struct {
	Name   string
	Series ids.Series
	Count  ids.Position
}

func (*Reserve) opcode() opcode { return opReserve }

func (cmd *Reserve) fields(c *codec) {
	text(c, &cmd.Name)
	number(c, &cmd.Count)
}

func (cmd *Reserve) optionalFields(c *codec) { optional(c, SeriesFeature, &cmd.Series, seriesFields) }

func (cmd *Reserve) apply(t *txn) Result {
	s, err := t.sequence(cmd.Name)
	if err != nil {
		return Result{Err: err}
	}
	if s.Mode == ids.Gapless || !s.Kind.Counts() {
		return Result{Err: ids.ErrConflict.Errorf("sequence %q has no windows", s.Name)}
	}
	c, err := t.counter(s, cmd.Series)
	if err != nil {
		return Result{Err: err}
	}
	if c.mark > s.Capacity() { // a restore has left the series there
		return Result{Sequence: s, Series: c.id, From: s.Capacity(), To: s.Capacity()}
	}
	allowed := max(c.ceiling(t.meta.Archive), c.mark) - c.mark
	c.usage.window = min(cmd.Count, c.left(), allowed)
	return t.take(c, c.usage.window)
}

// Mark returns a sequence and the position from which a [Reserve] for one of its series would
// take values, or the reason why it would be refused.
func (f *FSM) Mark(name string, id ids.Series) (s Sequence, mark ids.Position, err error) {
	fault := f.view(func(t *txn) {
		if s, err = t.sequence(name); err != nil {
			return
		}
		var c counter
		c, err = t.counter(s, id)
		mark = min(c.mark, s.Capacity())
	})
	if fault != nil {
		return Sequence{}, 0, fault
	}
	return s, mark, err
}

// take raises the mark by count, and returns the positions between the old mark and
// the new one. The caller has checked that the counter has that many left.
//
// Every counter value that idraft issues comes from here. No command lowers a mark,
// and Raft keeps every committed entry, so no two calls return the same position.
func (t *txn) take(c counter, count ids.Position) Result {
	from := c.mark
	c.usage.observe(t.entryTime, c.reserved())
	result := t.saveMark(c, from+count)
	result.From, result.To = from, from+count
	return result
}

// Raise makes every ID that is granted from now on at least To. It is a log entry even
// if the mark is already higher, because the leader's window may still hold lower IDs.
// The leader must discard the part of its window that lies below Result.From.
//
// It may move the mark past the ceiling, since it gives the values on the way to nobody.
// It ends the hold on a gapless sequence, or on one of its series.
type Raise struct {
	Name   string
	Series ids.Series
	To     int64
	// Stamp is zero unless the sequence keeps a ledger.
	Stamp Stamp
}

func (*Raise) opcode() opcode { return opRaise }

func (cmd *Raise) fields(c *codec) {
	text(c, &cmd.Name)
	number(c, &cmd.To)
}

func (cmd *Raise) optionalFields(c *codec) {
	optional(c, SeriesFeature, &cmd.Series, seriesFields)
	optional(c, LedgerFeature, &cmd.Stamp, stampFields)
}

func (cmd *Raise) apply(t *txn) Result {
	s, err := t.sequence(cmd.Name)
	if err != nil {
		return Result{Err: err}
	}
	if s.Kind != ids.Counter {
		return Result{Err: ids.ErrConflict.Errorf("sequence %q is a %v sequence, and only a counter can be raised to an ID", s.Name, s.Kind)}
	}
	floor := s.PositionFrom(cmd.To)
	if floor >= s.Capacity() {
		return Result{Err: ids.ErrInvalid.Errorf("sequence %q has no value from %d up to its max, %d", s.Name, cmd.To, s.Max)}
	}
	c, err := t.counter(s, cmd.Series)
	if err != nil {
		return Result{Err: err}
	}
	if c.held() && floor < c.mark {
		return Result{Err: ids.ErrConflict.Errorf("%s cannot go on from %d: the cluster has issued its IDs up to %d, so check the books again",
			s.SeriesName(c.id), cmd.To, s.Value(min(c.mark, s.Capacity())-1))}
	}
	if err := t.recordAdvance(&c, floor, cmd.Stamp); err != nil {
		return Result{Err: err}
	}
	c.release()
	c.usage.skip(max(floor, c.mark) - c.mark)
	result := t.saveMark(c, max(floor, c.mark))
	result.From, result.To = floor, floor
	return result
}

// raise moves the mark up to floor, and never down.
func (s *Sequence) raise(floor ids.Position) {
	if floor > s.Mark {
		s.usage.skip(floor - s.Mark)
		s.Mark = floor
	}
}

// reach returns where the mark would be if the max were in the way of no skip.
func (s *Sequence) reach() ids.Position { return s.Mark + min(s.pendingSkip, math.MaxInt64) }

// skipTo is raise for a position that may lie above the max. The mark then goes on to it if the
// max is raised.
func (s *Sequence) skipTo(p ids.Position) {
	p = max(p, s.reach())
	s.raise(min(p, s.Capacity()))
	s.pendingSkip = p - s.Mark
}
