package fsm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/idraft/idraft/ids"
)

// MaxRowsFound is the most rows that a lookup returns.
const MaxRowsFound = 1000

// The index by number has a record for each span, under the span's scope, period, layer and end.
// The spans of one layer never overlap, so the first that ends after a position is the only one
// there that can hold it. All spans lie in layer 0, except where a merge has found that two
// histories gave out the same numbers.

// spanRef is the record of that index: the serial of a span.
type spanRef uint64

func (r *spanRef) fields(c *codec) { number(c, r) }

const layerBytes = 4

func scopePrefix(name, scope string) []byte {
	return append(append(keyPrefix(tableLedgerNumber, name), scope...), 0)
}

func seriesPrefix(name string, id ids.Series) []byte {
	return binary.BigEndian.AppendUint32(scopePrefix(name, id.Scope), uint32(id.Period))
}

func layerPrefix(name string, id ids.Series, layer uint32) []byte {
	return binary.BigEndian.AppendUint32(seriesPrefix(name, id), layer)
}

func endKey(layer []byte, end ids.Position) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(layer), uint64(end))
}

func indexKey(name string, p *span) []byte { return endKey(layerPrefix(name, p.series, p.layer), p.to) }

// indexSpan enters a span in the index by number. It must overlap no other span of its layer.
func (t *txn) indexSpan(name string, p *span) { t.put(indexKey(name, p), new(spanRef(p.serial))) }

// firstPast returns the first span of a layer that ends after a position.
func (t *txn) firstPast(name string, layer []byte, at ids.Position) (p span, found bool) {
	for key, stored := range t.scan(layer, endKey(layer, at+1)) {
		var ref spanRef
		if t.decodeRecord(key, stored, &ref) {
			p, found = t.span(name, uint64(ref))
		}
		break
	}
	return p, found
}

// spansAt yields the spans that hold a position of a series. If the period is zero, it yields
// those of all periods, for two seeks each.
func (t *txn) spansAt(name string, id ids.Series, at ids.Position) iter.Seq[span] {
	prefix := scopePrefix(name, id.Scope)
	layerSize := len(prefix) + periodBytes + layerBytes
	if id.Period != 0 {
		prefix = seriesPrefix(name, id)
	}
	return func(yield func(span) bool) {
		cursor := t.bucket.Cursor()
		for key, stored := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); {
			if !t.decodeRecord(key, stored, new(spanRef)) {
				return
			}
			layer := key[:layerSize]
			if p, found := t.firstPast(name, layer, at); found && p.holds(at) && !yield(p) {
				return
			}
			key, stored = cursor.Seek(endKey(layer, math.MaxUint64))
		}
	}
}

// Number names one number of a sequence.
type Number struct {
	// Series has no period if the number is to be looked for in all periods.
	Series   ids.Series
	Position ids.Position
}

// Parse returns the number that an ID stands for. The scope and the date, which may be zero,
// give what the ID does not show.
func (l *Ledger) Parse(id, scope string, date ids.Date) (Number, error) {
	shown, value, err := l.formatter.ParseTextOrNumber(id)
	if err == nil {
		err = l.CheckChoice(cmp.Or(scope, shown.Scope), date)
	}
	if err != nil {
		return Number{}, err
	}
	n := Number{ids.Series{Scope: cmp.Or(scope, shown.Scope), Period: cmp.Or(l.Reset.Period(date), shown.Period)}, l.PositionFrom(value)}
	switch {
	case shown.Scope != "" && shown.Scope != n.Series.Scope:
		return Number{}, ids.ErrInvalid.Errorf("%q is an ID of scope %q, not of %q", id, shown.Scope, scope)
	case shown.Period != 0 && shown.Period != n.Series.Period:
		return Number{}, ids.ErrInvalid.Errorf("%q is an ID of period %s, and %v lies outside that", id, l.Reset.Label(shown.Period), date)
	case value < l.First() || (value-l.First())%l.Step() != 0:
		return Number{}, ids.ErrNotFound.Errorf("sequence %q never issues %q: it counts from %d in steps of %d", l.Name, id, l.First(), l.Step())
	}
	return n, nil
}

// Viewer says whose rows a caller may see and void.
//
// A row belongs to the name of its token, and not to the secret. An application thus keeps its
// numbers when an admin gives it a new secret under the old name.
type Viewer struct {
	Token string
	// Admin lets the caller see every row.
	Admin bool
}

func (v Viewer) sees(p *span) bool { return v.Admin || v.Token != "" && v.Token == p.token }

// errNoRow is the answer for a row that is missing, or hidden from the viewer.
func (v Viewer) errNoRow(s *Sequence, id ids.Series, what string) error {
	why := "it was never issued, or its row has been trimmed or lost in a recovery"
	if !v.Admin {
		why = "it was never issued, its row has been trimmed or lost in a recovery, or it belongs to another token"
	}
	return ids.ErrNotFound.Errorf("the ledger of %s has no %s: %s", s.SeriesName(id), what, why)
}

// RowsOfNumber returns the rows of a number that v may see, oldest first, or [ids.ErrNotFound].
// There are several if the number was issued in several periods, or by several histories.
func (f *FSM) RowsOfNumber(l *Ledger, n Number, v Viewer) (rows []ids.LedgerRow, err error) {
	fault := f.view(func(t *txn) {
		var spans []span
		for p := range t.spansAt(l.Name, n.Series, n.Position) {
			if v.sees(&p) {
				spans = append(spans, p)
			}
			if len(spans) > MaxRowsFound {
				err = ids.ErrInvalid.Errorf("number %d of sequence %q is in more than %d periods: give a date", l.Value(n.Position), l.Name, MaxRowsFound)
				return
			}
		}
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.serial, b.serial) })
		for _, p := range spans {
			rows = t.appendRows(rows, l, &p, n.Position, n.Position+1)
			// The row begins at the number that was asked for, so it cannot stand for the whole span.
			row := &rows[len(rows)-1]
			row.Skipped = min(row.Skipped, 1)
		}
		if rows == nil {
			err = v.errNoRow(&l.Sequence, n.Series, fmt.Sprint("number ", l.Value(n.Position)))
		}
	})
	return rows, cmp.Or(fault, err)
}

// RowsOfKey returns the rows of a request key, if v may see them, and else [ids.ErrNotFound].
func (f *FSM) RowsOfKey(l *Ledger, scope, key string, v Viewer) (rows []ids.LedgerRow, err error) {
	fault := f.viewKeys(func(t *txn) {
		var kept grantedRange
		t.findKey(l.Name, scope, key, &kept)
		switch p, found := t.span(l.Name, kept.ledger.serial); {
		case !found || !v.sees(&p):
			err = v.errNoRow(&l.Sequence, ids.Series{Scope: scope}, fmt.Sprintf("request key %q", key))
		case p.rows() > MaxRowsFound:
			err = ids.ErrInvalid.Errorf("request key %q has %s, and a lookup returns at most %d rows: "+
				"look one up by its ID, or list the ledger without a key, which needs an admin's token", key, l.describeSpan(&p), MaxRowsFound)
		default:
			rows = t.appendRows(nil, l, &p, p.from, p.to)
		}
	})
	return rows, cmp.Or(fault, err)
}

// appendRows appends a row for each of a span's positions from, up to but not including to.
func (t *txn) appendRows(rows []ids.LedgerRow, l *Ledger, p *span, from, to ids.Position) []ids.LedgerRow {
	at := from
	for position, void := range t.voids(l.Name, p.serial, from) {
		if position >= to {
			break
		}
		for ; at < position; at++ {
			rows = append(rows, l.row(p, at, nil))
		}
		rows, at = append(rows, l.row(p, at, &void)), at+1
	}
	for ; at < to; at++ {
		rows = append(rows, l.row(p, at, nil))
	}
	return rows
}
