package migrate

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode"

	"github.com/idraft/idraft/ids"
)

// rowReader gives the rows of one table their meaning.
type rowReader struct {
	*schema
	layout
	// discreet keeps words out of errors, where any column might hold tokens.
	discreet bool
	// rounded is set if the marks may have passed through a spreadsheet.
	rounded bool
}

func newRowReader(t *table, from Source) (rowReader, error) {
	s, err := t.recognise(from)
	if err != nil {
		return rowReader{}, err
	}
	l, err := t.layout(s)
	if err != nil {
		return rowReader{}, err
	}
	for _, r := range t.rows {
		if len(r.cells) != len(t.columns) {
			return rowReader{}, raggedRow(r, len(t.columns))
		}
	}
	reader := rowReader{schema: s, layout: l, discreet: t.assumed || hasAny(t.columns, "token"), rounded: t.editable}
	// One long mark with its last digits intact shows that none was rounded.
	for i := 0; reader.rounded && i < len(t.rows); i++ {
		mark, _ := parseNumber(l.cell(t.rows[i], s.mark).text) // a bad one is reported with its row
		long, zeros := longTail(mark)
		reader.rounded = !long || zeros
	}
	return reader, nil
}

func (rr rowReader) number(r row, role string) (int64, error) {
	text, err := rr.filled(r, role)
	if err != nil {
		return 0, err
	}
	n, err := parseNumber(text)
	switch {
	case err == nil:
		return n, nil
	case rr.discreet && strings.ContainsFunc(text, unicode.IsLetter) && !scientific.MatchString(text):
		return 0, fmt.Errorf("%s %w", role, err)
	}
	return 0, fmt.Errorf("%s %.40q %w", role, text, err)
}

// counter derives Start from nothing that moves, so that a later dump of the
// same table gives the same definition.
func (rr rowReader) counter(r row) (Counter, error) {
	name, err := rr.filled(r, "name")
	if err != nil {
		return Counter{}, err
	}
	mark, err := rr.number(r, rr.mark)
	if err != nil {
		return Counter{}, err
	}
	if _, zeros := longTail(mark); zeros && rr.rounded {
		return Counter{}, fmt.Errorf("%s %d has only zeros after digit %d, where a spreadsheet drops digits: export the table as SQL or JSON",
			rr.mark, mark, spreadsheetDigits)
	}
	d := ids.DefineCounter(name)
	// Some tools quote every value, NULL too.
	d.Description = tidy(bareCell(rr.cell(r, "description").text).text)
	if rr.cell(r, "step").text != "" {
		r := row{cells: r.cells} // a step that is cut short can cause no duplicate
		step, err := rr.number(r, "step")
		if err != nil {
			return Counter{}, err
		}
		if step > 0 { // 0 is Tinyid's default, and means unset
			d.RangeSize, d.MaxRange = step, max(d.MaxRange, step)
		}
	}
	if rr.source == Tinyid {
		if d.Start, d.Increment, err = rr.stride(r); err != nil {
			return Counter{}, err
		}
	}
	if err := d.Validate(); err != nil {
		return Counter{}, err
	}
	last := mark
	if rr.source == Leaf { // alone in storing the next free ID
		last--
	}
	if last == math.MaxInt64 || d.PositionFrom(last+1) >= d.Capacity() {
		return Counter{}, fmt.Errorf("%s %d leaves no ID up to the highest, 2^63-1", rr.mark, mark)
	}
	return Counter{Line: r.line, Definition: d, Next: d.Value(d.PositionFrom(last + 1))}, nil
}

// stride returns the lowest positive x with x % delta = remainder, and delta.
func (rr rowReader) stride(r row) (start, increment int64, err error) {
	delta, err := rr.number(r, "delta")
	if err != nil {
		return 0, 0, err
	}
	remainder, err := rr.number(r, "remainder")
	switch {
	case err != nil:
		return 0, 0, err
	case delta == 0:
		return 0, 0, errors.New("delta is 0, and must be at least 1")
	case remainder >= delta:
		return 0, 0, fmt.Errorf("remainder %d is not below delta %d, so no ID has it", remainder, delta)
	case remainder == 0:
		return delta, delta, nil
	}
	return remainder, delta, nil
}

// tidy fits a description to one printable line: it is not worth refusing a row for.
func tidy(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsGraphic(r) }), " ")
	if len(text) > ids.MaxDescriptionBytes {
		text = strings.ToValidUTF8(text[:ids.MaxDescriptionBytes], "")
	}
	return text
}
