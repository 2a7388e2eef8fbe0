package migrate

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/idraft/idraft/ids"
)

// rowReader interprets the rows of one table according to its schema.
type rowReader struct {
	*schema
	layout
	// hideText keeps values with letters out of errors. It is set if any column of the
	// table might hold tokens.
	hideText bool
	// maybeRounded is set if the marks may have passed through a spreadsheet.
	maybeRounded bool
	// namesMaybeRounded says the same of names that are numbers.
	namesMaybeRounded bool
	spreadsheet       bool // as in table
}

func newRowReader(t *table, o Options) (rowReader, error) {
	s, err := t.recognise(o)
	if err != nil {
		return rowReader{}, err
	}
	l, err := t.layout(s)
	if err != nil {
		return rowReader{}, err
	}
	for _, r := range t.rows {
		if len(r.cells) != len(t.columns) {
			return rowReader{}, raggedRowError(r, len(t.columns))
		}
	}
	if i := t.index("last_max_id"); i >= 0 && i != l["mark"] && o.Columns.mark() == "" && s.source == Segment && o.From == "" {
		l["last_max_id"] = i
	}
	return rowReader{
		schema: s, layout: l, hideText: t.assumed || t.has("token"), spreadsheet: t.spreadsheet,
		maybeRounded: t.mayBeRounded(l, "mark"), namesMaybeRounded: t.mayBeRounded(l, "name"),
	}, nil
}

// mayBeRounded reports whether a spreadsheet may have rounded the numbers of a role. It
// rounds every long number, so one that does not end in zeros shows that none was.
func (t *table) mayBeRounded(l layout, role string) bool {
	return t.spreadsheet && !slices.ContainsFunc(t.rows, func(r row) bool {
		n, _ := parseNumber(l.cell(r, role).text) // a bad number is reported later, with its row
		long, zeros := longTail(n)
		return long && !zeros
	})
}

func (rr rowReader) number(r row, role string) (int64, error) {
	text, err := rr.required(r, role)
	if err != nil {
		return 0, err
	}
	n, err := parseNumber(text)
	switch {
	case err == nil:
		return n, nil
	case rr.hideText && strings.ContainsFunc(text, unicode.IsLetter) && !scientific.MatchString(text):
		return 0, fmt.Errorf("%s %w", rr.label(role), err)
	}
	return 0, fmt.Errorf("%s %.40q %w", rr.label(role), text, err)
}

// counter turns a row into a counter. The definition's Start does not depend on the
// row's mark, so a later dump of the same table gives the same definition.
func (rr rowReader) counter(r row) (Counter, error) {
	name, err := rr.name(r)
	if err != nil {
		return Counter{}, err
	}
	mark, err := rr.number(r, "mark")
	if err != nil {
		return Counter{}, err
	}
	// An unknown service that has both max_id and last_max_id may have counted in either.
	if rr.cell(r, "last_max_id").text != "" {
		other, err := rr.number(r, "last_max_id")
		if err != nil {
			return Counter{}, err
		}
		mark = max(mark, other)
	}
	if _, zeros := longTail(mark); zeros && rr.maybeRounded {
		return Counter{}, fmt.Errorf("%s %d has only zeros after digit %d, where a spreadsheet drops digits: export the table as SQL or JSON",
			rr.mark, mark, spreadsheetDigits)
	}
	d := ids.DefineCounter(name)
	// Some tools quote every value, NULL too.
	d.Description = cleanDescription(bareCell(rr.cell(r, "description").text).text)
	if rr.cell(r, "step").text != "" {
		r := row{cells: r.cells} // accept a step that may be cut off: it cannot cause a duplicate ID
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
	if rr.markIsFree {
		last--
	}
	if last == math.MaxInt64 || d.PositionFrom(last+1) >= d.Capacity() {
		return Counter{}, fmt.Errorf("%s %d leaves no ID up to the highest, 2^63-1", rr.mark, mark)
	}
	return Counter{Line: r.line, Definition: d, Next: d.Value(d.PositionFrom(last + 1))}, nil
}

// stride returns the start and increment of a Tinyid counter: the lowest positive x
// with x % delta = remainder, and delta.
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

// cleanDescription reduces text to one printable line of the allowed length, so that a
// row is never refused for its description.
func cleanDescription(text string) string {
	text = strings.Join(strings.FieldsFunc(norm.NFC.String(text), func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }), " ")
	if len(text) > ids.MaxDescriptionBytes {
		text = strings.ToValidUTF8(text[:ids.MaxDescriptionBytes], "")
	}
	return text
}

// spreadsheetDigits is how many digits of a number a spreadsheet keeps.
const spreadsheetDigits = 15

var (
	scientific = regexp.MustCompile(`^[-+]?[\d.,]+[eE][-+]?\d+$`)
	ambiguous  = regexp.MustCompile(`^\d{1,3}[.,]\d{3}$`)
	// These match whole numbers with grouped digits, where the decimal separator is a
	// point or a comma. Only zeros may follow that separator, as in 1,234,567.00.
	pointDecimal = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(?:[, '’\x{a0}\x{202f}]\d{3})+)(?:\.0+)?$`)
	commaDecimal = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(?:[. '’\x{a0}\x{202f}]\d{3})+)(?:,0+)?$`)
)

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// parseNumber reads a whole number, but only if it has the same meaning in every
// locale. Its error reads as the rest of a sentence that begins with the value.
func parseNumber(text string) (int64, error) {
	if text = strings.TrimPrefix(text, "+"); !isDigits(text) {
		match := pointDecimal.FindStringSubmatch(text)
		if match == nil {
			match = commaDecimal.FindStringSubmatch(text)
		}
		switch {
		case scientific.MatchString(text):
			return 0, errors.New("is in scientific notation and may have lost digits: export the table again, without a spreadsheet")
		case ambiguous.MatchString(text):
			return 0, errors.New("is ambiguous, as the separator may mark thousands or decimals: write digits only")
		case strings.HasPrefix(text, "-"):
			return 0, errors.New("is negative")
		case match == nil:
			return 0, errors.New("is not a whole number")
		}
		text = strings.Join(strings.FieldsFunc(match[1], func(r rune) bool { return r < '0' || r > '9' }), "")
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("is above the highest ID, 2^63-1")
	}
	return n, nil
}

// longTail reports whether n has more digits than a spreadsheet keeps, and whether the
// extra digits are all zeros, as they would be after a spreadsheet had rounded n.
func longTail(n int64) (long, zeros bool) {
	digits := strconv.FormatInt(n, 10)
	if len(digits) <= spreadsheetDigits {
		return false, false
	}
	return true, strings.Trim(digits[spreadsheetDigits:], "0") == ""
}
