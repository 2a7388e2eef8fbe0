package migrate

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// maxRowLines bounds how many lines one row of a box may take.
const maxRowLines = 100

// isRule reports whether line is drawn like ---+--- or |---|---|.
func isRule(line string) bool {
	return strings.Trim(line, "-+|: \t") == "" && strings.Contains(line, "-") && strings.ContainsAny(line, "+|")
}

func isBorder(line string) bool {
	return isRule(line) && strings.HasPrefix(strings.TrimSpace(line), "+")
}

// startsGrid reports whether lines begin with a header and the rule below it.
func startsGrid(lines []string) bool {
	return len(lines) > 1 && isRule(lines[1]) && mayBeHeader(bareCells(strings.Split(lines[0], "|")))
}

func bareCells(fields []string) []cell {
	cells := make([]cell, len(fields))
	for i, field := range fields {
		cells[i] = bareCell(field)
	}
	return cells
}

// grid reads the tables that database clients draw in text: mysql's box and psql's
// aligned columns.
type grid struct {
	lines []string
	next  int
	rule  string
	bars  []int // the offsets in rule of the edges of the columns
}

// plainQuery matches a query that shows the columns of one table as they are.
var plainQuery = regexp.MustCompile("(?i)^(?:.*[>#])?\\s*select\\s[\\w\\s,*`\"]+\\sfrom\\s+(?:[\\w`\"]+\\.)?[`\"]?(\\w+)[`\"]?(?:\\s+(?:where|order|limit)\\s[^;(]*)?\\s*;\\s*$")

func parseGrids(text string, o Options) ([]table, error) {
	g := grid{lines: strings.Split(text, "\n")}
	var tables []table
	var queried string
	for g.next < len(g.lines) {
		line := g.lines[g.next]
		if isBorder(line) || startsGrid(g.lines[g.next:]) {
			t, err := g.table(o)
			if err != nil {
				return nil, err
			}
			t.name, queried = queried, ""
			tables = append(tables, t)
			continue
		}
		// Skip the prompts and queries around a pasted table, but never a row of data.
		g.next++
		if looksLikeData(line) {
			return nil, errorAt(g.next, "this looks like a row of data, but it is outside the table")
		}
		if match := plainQuery.FindStringSubmatch(plainSpaces(line)); match != nil {
			queried = strings.ToLower(match[1])
		} else if !blank(line) {
			queried = ""
		}
		if tables != nil {
			if _, err := readFooter(line, g.next, &tables[len(tables)-1]); err != nil {
				return nil, err
			}
		}
	}
	return tables, nil
}

func (g *grid) table(o Options) (table, error) {
	boxed := isBorder(g.lines[g.next])
	if boxed {
		g.setRule(g.lines[g.next])
		g.next++
	}
	t := table{line: g.next + 1}
	if startsGrid(g.lines[g.next:]) {
		t.columns = newColumns(bareCells(strings.Split(g.lines[g.next], "|")))
		g.setRule(g.lines[g.next+1])
		g.next += 2
	}
	for closed := !boxed; ; {
		if g.next == len(g.lines) {
			if !closed {
				return t, errorAt(g.next, "the box has no bottom border: the file may be cut off")
			}
			break
		}
		line := g.lines[g.next]
		if blank(line) {
			g.next++
			continue
		}
		if boxed && isBorder(line) {
			g.next++
			break
		}
		if !boxed && (footer.MatchString(line) || startsGrid(g.lines[g.next:])) {
			break
		}
		r, err := g.row(boxed)
		if err != nil {
			return t, err
		}
		t.rows = append(t.rows, r)
	}
	if t.columns != nil || t.rows == nil {
		return t, nil
	}
	if o.From == "" {
		return t, errorAt(t.line, "%s", o.noHeader())
	}
	for i, r := range t.rows {
		t.rows[i].cells = r.cells[1 : len(r.cells)-1] // drop the empty fields outside the outer bars
	}
	return t, t.assumeColumns(schemas[o.From])
}

var spacesAtEnds = regexp.MustCompile(`(?m)[ \t]+$`)

// trimEnd drops the spaces with which a terminal or an editor pads a line.
func trimEnd(line string) string { return strings.TrimRight(line, " \t") }

func (g *grid) setRule(rule string) {
	g.rule, g.bars = trimEnd(rule), nil
	for i, c := range rule {
		if c == '+' || c == '|' {
			g.bars = append(g.bars, i)
		}
	}
}

func (g *grid) row(boxed bool) (row, error) {
	r := row{line: g.next + 1}
	line := trimEnd(g.lines[g.next])
	g.next++
	fields := g.split(line)
	// mysql prints a line break in a value unescaped, and pads as if it were one
	// character. Join the following lines until the bars line up. Spaces before such a
	// break belong to the value, unless a terminal or an editor has added them.
	for first := r.line - 1; fields == nil && boxed && g.next < min(len(g.lines), r.line+maxRowLines); g.next++ {
		joined := trimEnd(strings.Join(g.lines[first:g.next+1], "\n"))
		if fields = g.splitAtBars(joined); fields == nil {
			fields = g.splitAtBars(spacesAtEnds.ReplaceAllString(joined, ""))
		}
	}
	if fields == nil {
		return r, errorAt(r.line, "the row does not fit the table's columns: it is cut off, or a value holds a bar or a line break")
	}
	// psql ends a value with + where it goes on in the next line.
	for more := fields; g.continues(line, more); g.next++ {
		if g.next == len(g.lines) {
			return r, errorAt(r.line, "the row is cut off")
		}
		above := more
		line = trimEnd(g.lines[g.next])
		if more = g.split(line); more == nil || g.next >= r.line+maxRowLines {
			return r, errorAt(g.next+1, "the line does not continue the row above it")
		}
		joined := make([]string, len(fields))
		for i, field := range fields {
			if joined[i] = field; strings.HasSuffix(above[i], "+") {
				joined[i] = strings.TrimRight(strings.TrimSuffix(field, "+"), " ") + "\n" + more[i]
			} else if !blank(more[i]) {
				return r, errorAt(g.next+1, "the line does not continue the row above it")
			}
		}
		fields = joined
	}
	r.cells, r.unterminated = bareCells(fields), g.next == len(g.lines)
	return r, nil
}

// continues reports whether a field ends with the + by which psql marks a value that
// goes on in the next line.
func (g *grid) continues(line string, fields []string) bool {
	for i, field := range fields {
		if strings.HasSuffix(field, "+") && strings.HasPrefix(field, " ") &&
			(i < len(fields)-1 || textWidth(line) == len(g.rule)) {
			return true
		}
	}
	return false
}

// split returns a field for each column, or nil if the line does not fit the columns.
func (g *grid) split(line string) []string {
	fields := strings.Split(line, "|")
	if len(fields) != len(g.bars)+1 {
		return g.splitAtBars(line)
	}
	if strings.HasSuffix(g.rule, "+") && !blank(fields[len(fields)-1]) {
		return nil // the last bar is part of a value
	}
	return fields
}

// splitAtBars cuts line only at the bars that line up with the rule, since a value may
// hold bars too. Depending on its character set, a client pads by screen cells,
// characters or bytes, so all three measures are tried.
func (g *grid) splitAtBars(line string) []string {
	for _, measure := range []func(rune) int{runeWidth, func(rune) int { return 1 }, utf8.RuneLen} {
		var fields []string
		start, column := 0, 0
		for i, r := range line {
			if r == '|' && len(fields) < len(g.bars) && column == g.bars[len(fields)] {
				fields, start = append(fields, line[start:i]), i+1
			}
			column += measure(r)
		}
		if len(fields) == len(g.bars) && column <= len(g.rule) {
			return append(fields, line[start:])
		}
	}
	return nil
}

func runeWidth(r rune) int {
	if unicode.Is(unicode.Mn, r) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

func textWidth(text string) (cells int) {
	for _, r := range text {
		cells += runeWidth(r)
	}
	return cells
}
