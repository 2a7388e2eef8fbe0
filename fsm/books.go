package fsm

import (
	"io"
	"maps"
	"slices"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// Books says where some series of held sequences go on, and so frees them in a recovery.
//
// [Recover] writes a sequence's totals before it meets the series. So Books must first see the
// backup in [Books.Check], to learn which of its series are new. The zero value names none.
type Books struct {
	series    map[string]*bookedSeries
	periods   map[string]*bookedPeriod
	sequences map[string]*growth
	// unborn counts the series that the backup lacks.
	unborn int
}

type bookedSeries struct {
	sequence *Sequence
	id       ids.Series
	next     ids.Position
	// saved is the mark in the backup, if the series is born there.
	saved ids.Position
	born  bool
}

type bookedPeriod struct {
	// saved is the period in the backup, and stored whether it has a record there.
	saved  Period
	stored bool
	growth
}

// growth is what the books add to the totals of a period or a sequence.
type growth struct {
	unborn  int
	highest ids.Position
}

func (g *growth) add(series *bookedSeries) {
	if g.highest = max(g.highest, series.next); !series.born {
		g.unborn++
	}
}

// Add notes that a series of s, which is a sequence in the backup, goes on from a position below
// its capacity. The recovery must hold s, and skip nothing in it.
func (b *Books) Add(s *Sequence, id ids.Series, next ids.Position) {
	if b.series == nil {
		b.series, b.periods, b.sequences = map[string]*bookedSeries{}, map[string]*bookedPeriod{}, map[string]*growth{}
	}
	b.series[string(seriesKey(s.Name, id))] = &bookedSeries{sequence: s, id: id, next: next}
	b.periods[string(periodKey(s.Name, id.Period))] = &bookedPeriod{saved: s.newPeriod(id.Period)}
	b.sequences[s.Name] = new(growth)
}

// Unborn returns how many of the series the backup lacks.
func (b *Books) Unborn() int { return b.unborn }

// Check compares the books with the backup, for a recovery at a given time. It passes each series
// that cannot go on as they say to refuse, and the books must then not be used. Call it once.
func (b *Books) Check(backup io.Reader, at time.Time, refuse func(name string, id ids.Series, why error)) error {
	if len(b.series) == 0 {
		return nil
	}
	meta, err := b.readSaved(backup)
	if err != nil {
		return err
	}
	latest := make(map[string]ids.Date)
	for _, key := range slices.Sorted(maps.Keys(b.series)) {
		series := b.series[key]
		s, period := series.sequence, b.periods[string(periodKey(series.sequence.Name, series.id.Period))]
		if _, known := latest[s.Name]; !known {
			latest[s.Name] = s.latestPeriod(meta.lostUntil(at))
		}
		period.add(series)
		b.sequences[s.Name].add(series)
		if !series.born {
			b.unborn++
		}
		if err := series.check(period, latest[s.Name], meta.Series+b.unborn); err != nil {
			refuse(s.Name, series.id, err)
		}
	}
	return nil
}

func (b *Books) readSaved(backup io.Reader) (meta Meta, err error) {
	err = eachRecord(backup, func(key, value []byte) error {
		switch series, period := b.series[string(key)], b.periods[string(key)]; {
		case key[0] == tableMeta:
			return decode(value, &meta)
		case period != nil:
			period.stored = true
			return decode(value, &period.saved)
		case series != nil:
			var record seriesRecord
			err := decode(value, &record)
			series.saved, series.born = record.mark, true
			return err
		}
		return nil
	})
	return meta, err
}

// check reports why the series cannot go on as the books say. total counts the cluster's series.
func (series *bookedSeries) check(period *bookedPeriod, latest ids.Date, total int) error {
	s, id := series.sequence, series.id
	switch mark := max(series.saved, period.saved.base); {
	case id.Period < s.Floor():
		return ids.ErrInvalid.Errorf("%v, so leave this row out", ErrClosed(s.Definition, id.Period, s.Floor()))
	case id.Period > latest && !period.stored:
		return ids.ErrInvalid.Errorf("%s has not begun: the latest period that can have numbers is %s", s.SeriesName(id), s.Reset.Label(latest))
	case series.next < mark:
		return ids.ErrInvalid.Errorf("%s cannot go on from %d: the saved state shows numbers up to %d as issued",
			s.SeriesName(id), s.Value(series.next), s.Value(min(mark, s.Capacity())-1))
	case series.born:
		return nil
	case s.Scoped && int64(period.saved.Count+period.unborn) > s.MaxSeries:
		return ids.ErrLimit.Errorf("%s is past the limit of %d scopes: leave this row out, and afterwards raise --max-series and use `idraft sequence advance`",
			s.SeriesName(id), s.MaxSeries)
	case total > MaxSeries:
		return ids.ErrLimit.Errorf("%s is past the cluster's limit of %d series", s.SeriesName(id), MaxSeries)
	}
	return nil
}

func (b *Books) applyToSequence(s *Sequence) {
	if g := b.sequences[s.Name]; g != nil {
		s.Mark, s.series.count = max(s.Mark, g.highest), s.series.count+g.unborn
	}
}

func (b *Books) applyToPeriod(key []byte, p *Period) {
	if g := b.periods[string(key)]; g != nil {
		p.Highest, p.Count = max(p.Highest, g.highest), p.Count+g.unborn
	}
}

func (b *Books) applyToSeries(key []byte, r *seriesRecord) {
	if series := b.series[string(key)]; series != nil {
		r.mark, r.released = max(r.mark, series.next), true
	}
}

// writeUnborn writes the periods and the series that the backup lacks.
func (b *Books) writeUnborn(w *snapshot.Writer) error {
	for _, key := range slices.Sorted(maps.Keys(b.periods)) {
		if period := b.periods[key]; !period.stored {
			p := period.saved
			b.applyToPeriod([]byte(key), &p)
			if err := w.Write([]byte(key), encode(&p)); err != nil {
				return err
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(b.series)) {
		if series := b.series[key]; !series.born {
			if err := w.Write([]byte(key), encode(&seriesRecord{mark: series.next, released: true})); err != nil {
				return err
			}
		}
	}
	return nil
}
