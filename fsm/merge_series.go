package fsm

import (
	"slices"

	"github.com/idraft/idraft/ids"
)

// adoptSeries prepares a sequence that only another replica has. Its series are counted again as
// [merger.addSeries] copies them.
func (t *txn) adoptSeries(s *Sequence) {
	if s.series.count = 0; s.Reset != ids.Never {
		t.openPeriods(s, s.Floor(), s.Reached())
	}
}

// mergeFloor moves the floor of s past that of other, which has the same kind of period.
//
// Invariant: a period that either has closed stays closed, since that one has dropped its marks.
func (t *txn) mergeFloor(s, other *Sequence) {
	s.series.floor.reached = max(s.Reached(), other.Reached())
	if other.Floor() > s.Floor() {
		t.openPeriods(s, other.Floor(), s.Reached()) // the other's uptime is that of another history
		t.sumUpPeriods(s)
	}
}

// mergeTotals moves what s holds of all its series past other, which has the same fixed attributes.
func (t *txn) mergeTotals(s, other *Sequence) {
	t.mergeFloor(s, other)
	// The request keys are those of s, and new ones must queue behind them.
	s.series.serial = max(s.series.serial, other.series.serial)
	if theirs := other.series.skipped; theirs != s.series.skipped {
		t.raisePeriods(s, theirs.baseOf)
		s.series.skipped = s.series.skipped.orHigher(theirs)
	}
	t.sumUpPeriods(s)
}

func (k skipped) orHigher(other skipped) skipped {
	return skipped{base: max(k.base, other.base), through: max(k.through, other.through)}
}

// raiseAllSeries moves every series of s, born or not, to a position. That is for a sequence of
// the same name whose series are not those of s.
func (t *txn) raiseAllSeries(s *Sequence, to ids.Position) {
	t.raisePeriods(s, func(ids.Date) ids.Position { return to })
	s.series.skipped = s.series.skipped.orHigher(skipped{base: to, through: s.latestPeriod(t.meta.Time.Time())})
	s.series.serial++
	t.sumUpPeriods(s)
}

// raisePeriods raises the base of each open period of s that has a record.
func (t *txn) raisePeriods(s *Sequence, base func(ids.Date) ids.Position) {
	for _, p := range slices.Collect(t.periods(s.Name, s.Floor())) {
		p.raiseBase(base(p.First))
		t.put(periodKey(s.Name, p.First), &p)
	}
}

// addSeries moves every period and series past that of r, whose sequences have been added.
func (m *merger) addSeries(r Replica, clashes map[string]bool) error {
	err := r.each(tablePeriod, func(key, value []byte) error {
		var theirs Period
		name, id, err := decodeSeriesRecord(key, value, &theirs)
		if err != nil {
			return err
		}
		return m.change(func(t *txn) {
			if !clashes[name] {
				t.mergePeriod(name, id.Period, theirs)
			}
		})
	})
	if err != nil {
		return err
	}
	return r.each(tableSeries, func(key, value []byte) error {
		var theirs seriesRecord
		name, id, err := decodeSeriesRecord(key, value, &theirs)
		if err != nil {
			return err
		}
		return m.change(func(t *txn) {
			if !clashes[name] {
				t.mergeSeries(name, id, theirs)
			}
		})
	})
}

// decodeSeriesRecord decodes the record of a period or a series, and its key.
func decodeSeriesRecord(key, value []byte, record coded) (name string, id ids.Series, err error) {
	name, id, ok := parseSeriesKey(key)
	if !ok {
		return "", id, errMalformed
	}
	return name, id, decode(value, record)
}

func (t *txn) mergePeriod(name string, first ids.Date, theirs Period) {
	var s Sequence
	if !t.get(sequenceKey(name), &s) || first < s.Floor() {
		return
	}
	p := t.period(&s, first)
	p.raiseBase(theirs.base)
	p.Highest = max(p.Highest, theirs.Highest)
	t.put(periodKey(name, first), &p)
	s.Mark = max(s.Mark, min(p.Highest, s.Capacity()))
	t.save(s)
}

func (t *txn) mergeSeries(name string, id ids.Series, theirs seriesRecord) {
	var ours seriesRecord
	if t.get(seriesKey(name, id), &ours) && ours.mark >= theirs.mark && ours.ledgerEnd >= theirs.ledgerEnd {
		return
	}
	var s Sequence
	if !t.get(sequenceKey(name), &s) || id.Period < s.Floor() {
		return
	}
	// The limits on series do not apply, since a mark that is left out would be issued again.
	c, err := t.findCounter(s, id)
	if err != nil {
		t.fail(err)
		return
	}
	mark := max(theirs.mark, c.mark)
	c.ledgerEnd = max(c.ledgerEnd, theirs.ledgerEnd)
	c.usage.skip(mark - c.mark)
	t.saveMark(c, mark)
}
