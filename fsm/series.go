package fsm

import (
	"bytes"

	"github.com/idraft/idraft/ids"
)

var seriesTotalsField = Feature{Name: "series totals", Since: SeriesFeature.Since}

// seriesTotals is what the record of a sequence holds of its series.
type seriesTotals struct {
	floor floor
	// count is how many series are stored, those of closed periods included until they are dropped.
	count int
	// serial counts the commands that have changed a series.
	serial uint64
	// reserved is the sum of all that their marks have risen. It serves only for the rate, which
	// takes differences, so it may wrap around.
	reserved ids.Position
	// covered is the highest planned ceiling of an open period.
	covered ids.Position
	// skipped stands in for the periods that have no record; see [Sequence.newPeriod].
	skipped skipped
}

func seriesTotalsFields(c *codec, t *seriesTotals) {
	floorFields(c, &t.floor)
	number(c, &t.count)
	number(c, &t.serial)
	number(c, &t.reserved)
	number(c, &t.covered)
	number(c, &t.skipped.base)
	number(c, &t.skipped.through)
}

func seriesFields(c *codec, s *ids.Series) {
	text(c, &s.Scope)
	number(c, &s.Period)
}

// SeriesCount returns how many series the sequence has.
func (s *Sequence) SeriesCount() int { return s.series.count }

// reserved returns how many values the sequence has reserved in all its series.
func (s *Sequence) reserved() ids.Position {
	if s.HasSeries() {
		return s.series.reserved
	}
	return s.Mark
}

// serial returns a number that rises with each grant.
func (s *Sequence) serial() uint64 {
	if s.HasSeries() {
		return s.series.serial
	}
	return uint64(s.Mark)
}

// seriesRecord is the stored state of one series.
type seriesRecord struct {
	// mark never falls. The series goes on from it or from its period's base, whichever is higher.
	// After a restore that may lie above the capacity, and the series is then exhausted until the
	// max is raised past it.
	mark ids.Position
	// released exempts the series from the hold on its sequence.
	released bool
	// ledgerEnd is the series' [ledgerTotals.end].
	ledgerEnd ids.Position
}

func (r *seriesRecord) fields(c *codec) {
	number(c, &r.mark)
	flag(c, &r.released)
}

func (r *seriesRecord) optionalFields(c *codec) { optional(c, LedgerFeature, &r.ledgerEnd, number) }

func seriesKey(name string, id ids.Series) []byte {
	return append(periodPrefix(tableSeries, name, id.Period), id.Scope...)
}

// parseSeriesKey is the inverse of seriesKey. It also reads the key of a period.
func parseSeriesKey(key []byte) (name string, id ids.Series, ok bool) {
	before, after, _ := bytes.Cut(key[1:], []byte{0})
	if len(after) < periodBytes {
		return "", ids.Series{}, false
	}
	return string(before), ids.Series{Period: parsePeriod(after), Scope: string(after[periodBytes:])}, true
}

// counter is one mark, with the records that change when it moves. It is that of a series, or
// else the sequence's own. Commands that move a mark work on a counter, and so serve both.
type counter struct {
	Sequence
	id ids.Series
	seriesRecord
	period Period
	// born is whether the series has a record yet.
	born bool
}

// counter returns the counter that a command names, unless its period is closed or there is no
// room for it.
//
// Invariant: a series without a record has issued nothing above its period's base. The records of
// a closed period are dropped, so that holds only because such a period is refused here.
func (t *txn) counter(s Sequence, id ids.Series) (counter, error) {
	c, err := t.findCounter(s, id)
	switch {
	case err != nil || c.born || !s.HasSeries():
		return c, err
	case s.Scoped && int64(c.period.Count) >= s.MaxSeries:
		return c, ids.ErrLimit.Errorf("%s has its limit of %d scopes, and no room for %q: raise it with `idraft sequence update --max-series`",
			s.SeriesName(ids.Series{Period: id.Period}), s.MaxSeries, id.Scope)
	case t.meta.Series >= t.limits.series:
		return c, ids.ErrLimit.Errorf("the cluster holds its limit of %d series, and has no room for %s: lower --keep-periods of the sequences with the most",
			t.limits.series, s.SeriesName(id))
	}
	return c, nil
}

// findCounter is counter for a reader, which needs no room.
func (t *txn) findCounter(s Sequence, id ids.Series) (counter, error) {
	c := counter{Sequence: s, id: id}
	switch {
	case s.Scoped != (id.Scope != "") || (s.Reset != ids.Never) != (id.Period != 0) || s.Reset.Period(id.Period) != id.Period:
		// The leader has checked the request, but by a definition that may have been replaced since.
		return c, ids.ErrConflict.Errorf("the scope or the period of the request does not suit sequence %q", s.Name)
	case !s.HasSeries():
		c.mark = s.Mark
		return c, nil
	case id.Period < s.Floor():
		return c, ErrClosed(s.Definition, id.Period, s.Floor())
	}
	c.period = t.period(&s, id.Period)
	var record seriesRecord // apart from c, which would otherwise be allocated for every grant
	c.born = t.get(seriesKey(s.Name, id), &record)
	c.seriesRecord = record
	c.mark = max(c.mark, c.period.base)
	return c, nil
}

// left returns how many values the counter has yet to reserve.
func (c *counter) left() ids.Position { return c.Capacity() - min(c.mark, c.Capacity()) }

// ceiling returns the position up to which the counter's values may be reserved.
func (c *counter) ceiling(a Archive) ids.Position {
	if c.HasSeries() {
		return a.PeriodCeiling(&c.Sequence, &c.period)
	}
	return a.Ceiling(&c.Sequence)
}

// saveMark stores the counter with its mark at a position that is not below the old one.
func (t *txn) saveMark(c counter, to ids.Position) Result {
	if !c.HasSeries() {
		c.Mark = to
		return t.save(c.Sequence)
	}
	if !c.born {
		c.period.Count++
		c.series.count++
		t.meta.Series++
	}
	c.series.serial++
	c.series.reserved += to - c.mark
	c.mark, c.period.Highest, c.Mark = to, max(c.period.Highest, to), max(c.Mark, min(to, c.Capacity()))
	t.put(seriesKey(c.Name, c.id), new(c.seriesRecord))
	t.put(periodKey(c.Name, c.id.Period), new(c.period))
	result := t.save(c.Sequence)
	result.Series = c.id
	return result
}

// Series is one series as operators see it.
type Series struct {
	ids.Series
	// Mark is how many of its values have been reserved, and at most the capacity.
	Mark ids.Position
	Held bool
}

func (c *counter) describe() Series {
	return Series{Series: c.id, Mark: min(c.mark, c.Capacity()), Held: c.held()}
}

// Series returns a sequence and one of its series, born or not, as of the same moment. For a
// sequence without series, the zero id gives its own mark.
func (f *FSM) Series(name string, id ids.Series) (s Sequence, series Series, err error) {
	fault := f.view(func(t *txn) {
		if s, err = t.sequence(name); err != nil {
			return
		}
		var c counter
		c, err = t.findCounter(s, id)
		series = c.describe()
	})
	if fault != nil {
		return Sequence{}, Series{}, fault
	}
	return s, series, err
}

// SeriesFilter selects series. A zero field selects all.
type SeriesFilter struct {
	ids.Series
	// After is the last series of the page before.
	After ids.Series
}

// ListSeries returns up to limit series of open periods, ordered by period and then by scope.
func (f *FSM) ListSeries(name string, filter SeriesFilter, limit int) (page []Series, err error) {
	fault := f.view(func(t *txn) {
		var s Sequence
		if s, err = t.sequence(name); err != nil {
			return
		}
		for p := range t.periods(name, max(s.Floor(), filter.Period, filter.After.Period)) {
			if len(page) == limit || filter.Period != 0 && p.First != filter.Period {
				return
			}
			page = t.appendSeries(page, &s, p, filter, limit)
		}
	})
	if fault != nil {
		return nil, fault
	}
	return page, err
}

// appendSeries appends the selected series of one period, until page has limit of them.
func (t *txn) appendSeries(page []Series, s *Sequence, p Period, filter SeriesFilter, limit int) []Series {
	period := p.First
	prefix := periodPrefix(tableSeries, s.Name, period)
	start := seriesKey(s.Name, ids.Series{Period: period, Scope: filter.Scope})
	if after := append(seriesKey(s.Name, filter.After), 0); filter.After != (ids.Series{}) && bytes.Compare(after, start) > 0 {
		start = after
	}
	c := counter{Sequence: *s, period: p}
	for key, stored := range t.scan(prefix, start) {
		c.id = ids.Series{Period: period, Scope: string(key[len(prefix):])}
		if len(page) == limit || filter.Scope != "" && c.id.Scope != filter.Scope || !t.decodeRecord(key, stored, &c.seriesRecord) {
			break
		}
		c.mark = max(c.mark, p.base)
		page = append(page, c.describe())
	}
	return page
}
