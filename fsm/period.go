package fsm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/idraft/idraft/ids"
)

// dropPerClose is the most records that one [ClosePeriods] drops.
const dropPerClose = 2000

var floorField = Feature{Name: "floor", Since: SeriesFeature.Since}

// floor divides the closed periods of a sequence from the open ones.
//
// Invariant: it never falls. So the series below it can be dropped, and need no tombstones.
type floor struct {
	// period is the oldest open period.
	period ids.Date
	// uptime is the cluster's uptime when the floor came to that period.
	uptime time.Duration
	// reached is a period that cluster time is known to have reached, even if the clock has since
	// stepped back. It is stored because the number of periods that are kept can change.
	reached ids.Date
}

func floorFields(c *codec, f *floor) {
	number(c, &f.period)
	number(c, &f.uptime)
	number(c, &f.reached)
}

// Floor returns the oldest open period. It is zero unless the sequence resets.
func (s *Sequence) Floor() ids.Date { return s.series.floor.period }

// Reached returns a period that cluster time is known to have reached. It never falls.
func (s *Sequence) Reached() ids.Date { return s.series.floor.reached }

// ErrClosed is the refusal of a period below the floor.
func ErrClosed(def ids.Definition, period, floor ids.Date) error {
	return ids.ErrConflict.Errorf("period %s of sequence %q is closed for good: the oldest open one is %s",
		def.Reset.Label(period), def.Name, def.Reset.Label(floor))
}

// FloorMayRise reports whether the oldest open period may be closed at that uptime.
//
// A period must have been the oldest for half its length, counted in uptime, which no wall clock
// affects. Time that is not used is not saved up. So a clock that jumps ahead by years closes at
// most one period at once, and never today.
func (s *Sequence) FloorMayRise(uptime time.Duration) bool {
	f := s.series.floor
	length := s.Reset.Add(f.period, 1).UTC().Sub(f.period.UTC())
	return length > 0 && uptime-f.uptime >= length/2
}

// Period is what the series of one period share. A scoped sequence that does not reset has one,
// whose first day is zero.
type Period struct {
	// First is its first day. It is stored in the key.
	First ids.Date
	// Count is how many series it has, and Highest the highest mark of any series, born or not.
	Count   int
	Highest ids.Position

	// base is the lowest mark of any series, and so where a new one starts. A restore raises it,
	// since the lost history may have had any series.
	base    ids.Position
	ceiling ceiling[ids.Position]
}

// newPeriod returns a period of s that has no record.
func (s *Sequence) newPeriod(first ids.Date) Period {
	base := s.series.skipped.baseOf(first)
	return Period{First: first, Highest: base, base: base}
}

func (p *Period) raiseBase(to ids.Position) { p.base, p.Highest = max(p.base, to), max(p.Highest, to) }

// Used returns how far the fullest series has come from the period's base.
func (p *Period) Used() ids.Position { return p.Highest - p.base }

func (p *Period) fields(c *codec) {
	number(c, &p.Count)
	number(c, &p.Highest)
	number(c, &p.base)
	ceilingFields(c, &p.ceiling)
}

const periodBytes = 4

func periodPrefix(table byte, name string, period ids.Date) []byte {
	return binary.BigEndian.AppendUint32(keyPrefix(table, name), uint32(period))
}

func parsePeriod(b []byte) ids.Date { return ids.Date(binary.BigEndian.Uint32(b)) }

func periodKey(name string, period ids.Date) []byte { return periodPrefix(tablePeriod, name, period) }

// period returns a period of s, whether or not it has a record.
func (t *txn) period(s *Sequence, first ids.Date) Period {
	p := s.newPeriod(first)
	t.get(periodKey(s.Name, first), &p)
	return p
}

// Period returns a period of a sequence, whether or not it has a record.
func (f *FSM) Period(name string, first ids.Date) (p Period) {
	_ = f.view(func(t *txn) { // a fault stops the node
		if s, err := t.sequence(name); err == nil {
			p = t.period(&s, first)
		}
	})
	return p
}

// Periods returns a sequence, and its open periods that have a record, as of the same moment. It
// adds those of also that are open and have none. The result is in order.
func (f *FSM) Periods(name string, also func(*Sequence) []ids.Date) (s Sequence, periods []Period, err error) {
	fault := f.view(func(t *txn) {
		if s, err = t.sequence(name); err == nil {
			periods = slices.Collect(t.periods(name, s.Floor()))
		}
	})
	if err = cmp.Or(fault, err); err != nil {
		return Sequence{}, nil, err
	}
	for _, first := range also(&s) {
		i, stored := slices.BinarySearchFunc(periods, first, func(p Period, first ids.Date) int { return cmp.Compare(p.First, first) })
		if !stored && first >= s.Floor() {
			periods = slices.Insert(periods, i, s.newPeriod(first))
		}
	}
	return s, periods, nil
}

// periods yields the periods of a sequence that have a record, from the given one on.
func (t *txn) periods(name string, from ids.Date) iter.Seq[Period] {
	return func(yield func(Period) bool) {
		prefix := keyPrefix(tablePeriod, name)
		for key, stored := range t.scan(prefix, periodKey(name, from)) {
			var p Period
			if !t.decodeRecord(key, stored, &p) {
				return
			}
			if p.First = parsePeriod(key[len(prefix):]); !yield(p) {
				return
			}
		}
	}
}

// MostScopes returns how many series the fullest open period of s has. That is what its max
// series limits.
func (f *FSM) MostScopes(s *Sequence) (most int) {
	_ = f.view(func(t *txn) { // a fault stops the node
		for p := range t.periods(s.Name, s.Floor()) {
			most = max(most, p.Count)
		}
	})
	return most
}

// resetting is the record that lists a sequence among those that reset. With that list, the
// leader finds the periods to close without reading a million sequences.
type resetting struct{}

// fields writes one byte, because in the archive's records an empty value is a deletion.
func (*resetting) fields(c *codec) { flag(c, new(true)) }

func resettingKey(name string) []byte { return append([]byte{tableResetting}, name...) }

// openPeriods gives a sequence its floor, when it is created or merged.
func (t *txn) openPeriods(s *Sequence, oldest, reached ids.Date) {
	s.series.floor = floor{period: oldest, uptime: t.meta.uptime, reached: reached}
	t.put(resettingKey(s.Name), new(resetting))
}

// forgetPeriods undoes openPeriods for a sequence that is replaced, and so never had a series. It
// may have had ceilings.
func (t *txn) forgetPeriods(s *Sequence) {
	for _, p := range slices.Collect(t.periods(s.Name, 0)) {
		t.delete(periodKey(s.Name, p.First))
	}
	if s.Reset != ids.Never {
		t.delete(resettingKey(s.Name))
	}
}

// ClosePeriods raises the floor of a sequence by one period, if that is due, and drops a bounded
// number of the records that lie below the floor. It serves deleted sequences too.
type ClosePeriods struct {
	Name string
	// Current is the period in which the cluster's time lies.
	Current ids.Date
}

func (*ClosePeriods) opcode() opcode { return opClosePeriods }

func (cmd *ClosePeriods) fields(c *codec) {
	text(c, &cmd.Name)
	number(c, &cmd.Current)
}

func (cmd *ClosePeriods) apply(t *txn) Result {
	var s Sequence
	if !t.get(sequenceKey(cmd.Name), &s) || s.Reset == ids.Never {
		return Result{}
	}
	if s.FloorIsDue(cmd.Current, t.meta.uptime) {
		reached := max(s.Reached(), s.Reset.Add(s.Floor(), 1+s.KeepPeriods))
		s.series.floor = floor{period: s.Reset.Add(s.Floor(), 1), uptime: t.meta.uptime, reached: reached}
		t.sumUpPeriods(&s)
	}
	dropped := t.dropClosed(&s, tableSeries, dropPerClose)
	s.series.count -= dropped
	t.meta.Series -= dropped
	t.dropClosed(&s, tablePeriod, dropPerClose-dropped)
	return t.save(s)
}

// sumUpPeriods works out what s holds of its open periods.
func (t *txn) sumUpPeriods(s *Sequence) {
	highest := s.newPeriod(s.Floor()).Highest
	s.series.covered = 0
	for p := range t.periods(s.Name, s.Floor()) {
		highest = max(highest, p.Highest)
		s.series.covered = max(s.series.covered, p.ceiling.planned)
	}
	s.Mark = min(highest, s.Capacity())
}

// FloorIsDue reports whether s has more past periods open than it keeps, and may close one.
func (s *Sequence) FloorIsDue(current ids.Date, uptime time.Duration) bool {
	return s.Floor() < s.Reset.Add(current, -s.KeepPeriods) && s.FloorMayRise(uptime)
}

// closedKeys returns up to limit keys of a table that lie below the floor of s.
func (t *txn) closedKeys(s *Sequence, table byte, limit int) (keys [][]byte) {
	prefix, open := keyPrefix(table, s.Name), periodPrefix(table, s.Name, s.Floor())
	for key, stored := range t.scan(prefix, prefix) {
		if len(keys) == limit || bytes.Compare(key, open) >= 0 {
			break
		}
		t.checkNeighbour(key, stored) // a damaged key may belong to an open period
		keys = append(keys, bytes.Clone(key))
	}
	return keys
}

func (t *txn) dropClosed(s *Sequence, table byte, limit int) (dropped int) {
	keys := t.closedKeys(s, table, limit)
	for _, key := range keys {
		t.delete(key)
	}
	return len(keys)
}

// HasClosedRecords reports whether a [ClosePeriods] has records of s left to drop.
func (f *FSM) HasClosedRecords(s *Sequence) (has bool) {
	_ = f.view(func(t *txn) { // a fault stops the node
		has = t.closedKeys(s, tablePeriod, 1) != nil || t.closedKeys(s, tableSeries, 1) != nil
	})
	return has
}

// Resetting yields the sequences that reset, deleted ones included. Like [FSM.All], it reads a
// page at a time.
func (f *FSM) Resetting() iter.Seq[Sequence] {
	return func(yield func(Sequence) bool) {
		for after := ""; ; {
			page := f.resettingAfter(after, 256)
			if len(page) == 0 {
				return
			}
			for _, s := range page {
				if after = s.Name; !yield(s) {
					return
				}
			}
		}
	}
}

func (f *FSM) resettingAfter(after string, limit int) (page []Sequence) {
	_ = f.view(func(t *txn) { // a fault stops the node
		for key := range t.scan([]byte{tableResetting}, append(resettingKey(after), 0)) {
			if len(page) == limit {
				return
			}
			var s Sequence
			if t.get(sequenceKey(string(key[1:])), &s) && s.Reset != ids.Never {
				page = append(page, s)
			}
		}
	})
	return page
}
