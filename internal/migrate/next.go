package migrate

import (
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/idraft/idraft/ids"
)

// NextID is one row of a next-file: the ID from which a gapless sequence goes on, or one of
// its series.
type NextID struct {
	Line int
	Name string
	// Scope and Period may be empty. Period is a year, a month or a day, as in 2027-03.
	Scope, Period string
	Next          int64
	// Unterminated is set if the file ends in the number, the scope or the period with no line
	// break. Many editors save files that way, but so would a copy that was cut off.
	Unterminated bool
}

// nextSchema describes a next-file, whose mark is the next ID.
var nextSchema = &schema{mark: "next"}

// ReadNext returns the rows of a next-file, which is delimited text with the columns name
// and next, and optionally scope and period. It reads all of them, or else returns an
// [ids.ErrInvalid] that gives the line and cause of the first few problems. A row that merely
// repeats another is left out.
func ReadNext(in io.Reader) ([]NextID, error) {
	text, err := readText(in)
	if err != nil {
		return nil, err
	}
	tables, err := parseNext(text)
	if err != nil {
		return nil, err
	}
	var rows []NextID
	var problems problems
	seen := map[[3]string]NextID{}
	for _, t := range tables {
		reader, err := newNextReader(&t)
		if err != nil {
			return nil, err
		}
		for _, r := range t.rows {
			id, err := reader.nextID(r)
			series := [3]string{id.Name, id.Scope, id.Period}
			switch first, twice := seen[series]; {
			case err != nil:
				problems.add(errorAt(r.line, "%w", err))
			case !twice:
				seen[series], rows = id, append(rows, id)
			case first.Next != id.Next:
				problems.add(errorAt(r.line, "%q goes on from %d here, and from %d on line %d: keep one row", id.Name, id.Next, first.Next, first.Line))
			}
		}
	}
	if err := problems.asError(); err != nil {
		return nil, err
	}
	if rows == nil {
		return nil, ids.ErrInvalid.Errorf("the file has no rows")
	}
	return rows, nil
}

// parseNext finds the header of a next-file, and splits the text from there on.
func parseNext(text string) ([]table, error) {
	if blank(text) {
		return nil, ids.ErrInvalid.Errorf("the file is empty")
	}
	lines, offset := firstLines(text), 0
	for i, line := range lines {
		if separator := headerSeparator(line, isNextHeader); separator != 0 {
			if err := checkTitles(lines[:i]); err != nil {
				return nil, err
			}
			return parseDelimited(text[offset:], i+1, separator, isNextHeader)
		}
		offset += len(line) + 1
	}
	first := slices.IndexFunc(lines, func(line string) bool { return !blank(line) })
	return nil, errorAt(max(first, 0)+1, "found no header with the columns name and next: begin the file with the line name,next")
}

// isNextHeader is [Options.isHeader] for a next-file.
func isNextHeader(cells []cell) bool {
	all := newColumns(cells)
	return all.has("name") && all.has("next") && !holdsNumber(cells)
}

func newNextReader(t *table) (rowReader, error) {
	l := layout{}
	for _, role := range []string{"name", "next", "scope", "period"} {
		if i := t.index(role); i >= 0 {
			if t.columns[i+1:].has(role) {
				return rowReader{}, errorAt(t.line, "there are two columns named %s", role)
			}
			l[role] = i
		}
	}
	return rowReader{schema: nextSchema, layout: l, maybeRounded: t.mayBeRounded(l, nextSchema.mark)}, nil
}

func (rr rowReader) nextID(r row) (NextID, error) {
	id := NextID{Line: r.line}
	for _, role := range []string{"next", "scope", "period"} {
		if i, has := rr.layout[role]; has && r.unterminated && i == len(r.cells)-1 {
			id.Unterminated = true
		}
	}
	r.unterminated = false
	var err error
	if id.Name, err = rr.required(r, "name"); err != nil {
		return NextID{}, err
	}
	if err := ids.CheckName(id.Name); err != nil {
		return NextID{}, err
	}
	id.Scope = rr.cell(r, "scope").text
	if id.Period, err = parsePeriod(rr.cell(r, "period").text); err != nil {
		return NextID{}, err
	}
	if id.Next, err = rr.number(r, "next"); err != nil {
		return NextID{}, err
	}
	if _, zeros := longTail(id.Next); zeros && rr.maybeRounded {
		return NextID{}, fmt.Errorf("next %d has only zeros after digit %d, where a spreadsheet drops digits: "+
			"write the file without a spreadsheet, or give this sequence with --next if the number is right", id.Next, spreadsheetDigits)
	}
	return id, nil
}

// These match a period that begins with its year. A database or a spreadsheet may add a time of
// midnight, and a program that took a year for a number may add decimals.
var (
	separatedPeriod = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)(?:[ T]0?0:00(?::00(?:\.0+)?)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?)?$`)
	compactPeriod   = regexp.MustCompile(`^(\d{4})(\d\d)?(\d\d)?(?:[.,]0+)?$`)
)

// parsePeriod returns a period in the form 2027, 2027-03 or 2027-03-01. The empty text stays empty.
func parsePeriod(text string) (string, error) {
	parts := compactPeriod.FindStringSubmatch(text)
	if parts == nil {
		parts = separatedPeriod.FindStringSubmatch(text)
	}
	switch {
	case text == "":
		return "", nil
	case parts == nil:
		return "", fmt.Errorf("period %.40q is not understood: write the year first and no time of day, as in 2027, 2027-03 or 2027-03-01", text)
	}
	period := parts[1]
	for _, part := range parts[2:] {
		if part != "" {
			period += fmt.Sprintf("-%02s", part)
		}
	}
	return period, nil
}
