package migrate

import (
	"fmt"
	"io"
	"slices"

	"github.com/idraft/idraft/ids"
)

// NextID is one row of a next-file: the ID from which a gapless sequence goes on.
type NextID struct {
	Line int
	Name string
	Next int64
	// Unterminated is set if the file ends in the number with no line break. Many
	// editors save files that way, but so would a copy that was cut off.
	Unterminated bool
}

// nextSchema describes a next-file, whose mark is the next ID.
var nextSchema = &schema{mark: "next"}

// ReadNext returns the rows of a next-file, which is delimited text with the columns name
// and next. It reads all of them, or else returns an [ids.ErrInvalid] that gives the line
// and cause of the first few problems. A row that merely repeats another is left out.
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
	seen := map[string]NextID{}
	for _, t := range tables {
		reader, err := newNextReader(&t)
		if err != nil {
			return nil, err
		}
		for _, r := range t.rows {
			id, err := reader.nextID(r)
			switch first, twice := seen[id.Name]; {
			case err != nil:
				problems.add(errorAt(r.line, "%w", err))
			case !twice:
				seen[id.Name], rows = id, append(rows, id)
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
	id := NextID{Line: r.line, Unterminated: r.unterminated && rr.layout["next"] == len(r.cells)-1}
	r.unterminated = false
	var err error
	if id.Name, err = rr.required(r, "name"); err != nil {
		return NextID{}, err
	}
	if err := ids.CheckName(id.Name); err != nil {
		return NextID{}, err
	}
	for _, role := range []string{"scope", "period"} {
		if text := rr.cell(r, role).text; text != "" {
			return NextID{}, fmt.Errorf("%s is %.40q, but this release has one counter for each sequence: leave %[1]s empty", role, text)
		}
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
