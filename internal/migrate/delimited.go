package migrate

import (
	"regexp"
	"slices"
	"strings"

	"github.com/idraft/idraft/ids"
)

const separators = "\t,;|"

// dialect is one way to write delimited text. encoding/csv will not do: it
// cannot tell NULL from "NULL", and knows no backslash escapes.
type dialect struct {
	separator byte
	// raw is set for the mysql client's output, in which each line is one row,
	// whatever quotes it holds.
	raw bool
	// escapes is set if a backslash escapes the next character.
	escapes bool
}

// A headerTest reports whether cells name the columns of a table that is being looked for.
type headerTest func(cells []cell) bool

// headerSeparator returns the separator that makes line a header, or 0.
func headerSeparator(line string, isHeader headerTest) byte {
	for _, separator := range []byte(separators) {
		if isHeader(dialect{separator: separator, raw: true}.splitRaw(line)) {
			return separator
		}
	}
	return 0
}

// parseDelimited reads text, which starts at the given line of the file, in the first
// dialect that fits all of it. With tabs it tries the raw dialect first. The mysql
// client does not escape quotes, so in any other dialect two stray quotes would turn
// the rows between them into one value.
func parseDelimited(text string, line int, separator byte, isHeader headerTest) ([]table, error) {
	if separator == '\t' {
		raw := dialect{separator: separator, raw: true, escapes: onlyClientEscapes(text)}
		if tables, err := raw.parse(text, line, isHeader); err == nil {
			return tables, nil
		}
	}
	tables, err := dialect{separator: separator}.parse(text, line, isHeader)
	if err != nil && strings.Contains(text, `\"`) {
		if escaped, err := (dialect{separator: separator, escapes: true}).parse(text, line, isHeader); err == nil {
			return escaped, nil
		}
	}
	// The mysql client's output keeps its escapes when its tabs are turned into commas.
	if err == nil && strings.Contains(strings.ReplaceAll(text, `\N`, ""), `\`) && onlyClientEscapes(text) {
		tables[0].maybeEscaped = true
	}
	return tables, err
}

var sepLine = regexp.MustCompile(`(?i)^"?sep=([\t,;|])`)

// parseHeaderless reads delimited text in the column order of o.From.
func parseHeaderless(text string, o Options) ([]table, error) {
	if blank(text) {
		return nil, ids.ErrInvalid.Errorf("the file is empty")
	}
	if t, found := findUnknownHeader(firstLines(text)); found {
		return nil, t.lacks(o.wanted())
	}
	if o.From == "" {
		return nil, ids.ErrInvalid.Errorf("%s", o.noHeader())
	}
	candidates, number := separators, 0
	for line := range strings.Lines(text) {
		number++
		if match := sepLine.FindStringSubmatch(line); match != nil {
			candidates = match[1]
		}
		if !strings.ContainsAny(line, "0123456789") && strings.Count(line, "NULL")+strings.Count(line, `\N`) == 0 &&
			!strings.ContainsAny(strings.TrimRight(line, separators+" \n"), separators) {
			text = text[len(line):] // a title
			continue
		}
		for _, separator := range []byte(candidates) {
			if strings.IndexByte(line, separator) < 0 {
				continue
			}
			tables, err := parseDelimited(text, number, separator, o.isHeader)
			if err == nil {
				err = tables[0].assumeColumns(schemas[o.From])
			}
			return tables, err
		}
		break
	}
	return nil, errorAt(number, "found neither a header nor values separated by commas, semicolons, tabs or bars")
}

// parse splits text into tables. Each header starts a new one, because a client prints
// the results of several queries one after another.
func (d dialect) parse(text string, line int, isHeader headerTest) ([]table, error) {
	var tables []table
	width := 0
	for text != "" {
		r, rest, err := d.record(text, line)
		if err != nil {
			return nil, err
		}
		source := text[:len(text)-len(rest)]
		text, line = rest, line+strings.Count(source, "\n")
		if !slices.ContainsFunc(r.cells, func(c cell) bool { return c != cell{} }) {
			continue
		}
		if isHeader(r.cells) {
			tables, width = append(tables, table{line: r.line, columns: newColumns(r.cells), spreadsheet: true}), len(r.cells)
			continue
		}
		if tables == nil {
			tables, width = []table{{line: r.line, spreadsheet: true}}, len(r.cells)
		}
		t := &tables[len(tables)-1]
		if len(r.cells) == 1 {
			if found, err := readFooter(source, r.line, t); err != nil {
				return nil, err
			} else if found {
				continue
			}
		}
		if len(r.cells) != width {
			return nil, raggedRowError(r, width)
		}
		t.rows = append(t.rows, r)
	}
	if tables == nil {
		return nil, errorAt(line, "the file has no rows")
	}
	return tables, nil
}

func raggedRowError(r row, width int) error {
	return errorAt(r.line, "the row has %d values for %d columns: it is cut off, or a value holds the separator", len(r.cells), width)
}

// record reads the first row of text.
func (d dialect) record(text string, line int) (r row, rest string, err error) {
	r.line = line
	if d.raw {
		first, rest, ended := strings.Cut(text, "\n")
		r.cells, r.unterminated = d.splitRaw(first), !ended && !strings.HasSuffix(first, `"`)
		return r, rest, nil
	}
	ends := string(d.separator) + "\n"
	for {
		var c cell
		text = strings.TrimLeft(text, " ")
		quoted := strings.HasPrefix(text, `"`)
		if quoted {
			var closed bool
			if c.text, text, closed = unquote(text, d.escapes); !closed {
				return r, "", errorAt(line, "a quote is never closed: the file may be cut off")
			}
			if text = strings.TrimLeft(text, " "); text != "" && strings.IndexByte(ends, text[0]) < 0 {
				return r, "", errorAt(line, "text follows a closing quote: double each quote inside a quoted value")
			}
		} else {
			end := strings.IndexAny(text, ends)
			if end < 0 {
				end = len(text)
			}
			c, text = bareCell(text[:end]), text[end:]
		}
		r.cells = append(r.cells, c)
		switch {
		case text == "":
			r.unterminated = !quoted
			return r, "", nil
		case text[0] == '\n':
			return r, text[1:], nil
		}
		text = text[1:]
	}
}

func (d dialect) splitRaw(line string) []cell {
	fields := strings.Split(line, string(d.separator))
	cells := make([]cell, len(fields))
	for i, field := range fields {
		c := bareCell(field)
		if strings.HasPrefix(c.text, `"`) {
			if inner, rest, closed := unquote(c.text, false); closed && rest == "" {
				c.text = inner
			}
		}
		if d.escapes {
			c.text = unescape(c.text)
		}
		cells[i] = c
	}
	return cells
}
