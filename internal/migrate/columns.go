package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Columns names the columns of a home-made table. An empty field means the usual name.
type Columns struct {
	Name string
	// Last holds the last ID that was reserved, and Next the first that was not. At most
	// one of them is set.
	Last, Next string
	Step       string
}

// Set reads one ROLE=COLUMN. With String and Type, it makes Columns the value of a flag.
func (c *Columns) Set(text string) error {
	role, column, _ := strings.Cut(text, "=")
	fields := map[string]*string{"name": &c.Name, "last": &c.Last, "next": &c.Next, "step": &c.Step}
	field, key := fields[role], columnKey(column)
	switch {
	case field == nil || key == "":
		return errors.New("must be name=COLUMN, last=COLUMN, next=COLUMN or step=COLUMN")
	case *field != "":
		return fmt.Errorf("%s is given twice", role)
	case (role == "last" || role == "next") && c.mark() != "":
		return errors.New("give last if the table holds the last ID used, or next if it holds the first free one, but not both")
	}
	for other, taken := range fields {
		if columnKey(*taken) == key {
			return fmt.Errorf("that column is already given as %s", other)
		}
	}
	*field = column
	return nil
}

// String returns the flag's default, which is empty.
func (*Columns) String() string { return "" }

// Type names the flag's value in the help.
func (*Columns) Type() string { return "ROLE=COLUMN" }

func (c *Columns) mark() string { return cmp.Or(c.Last, c.Next) }

// mayBeHeader reports whether cells could name the columns of any table, known or not.
// Errors quote such cells, so one with many digits, which may be a token, rules it out.
func mayBeHeader(cells []cell) bool {
	return len(cells) > 1 && !slices.ContainsFunc(cells, func(c cell) bool { return isNumber(c) || manyDigits.MatchString(c.text) })
}

var manyDigits = regexp.MustCompile(`(\d\D*){5}`)

func isNumber(c cell) bool {
	_, err := parseNumber(strings.TrimSpace(c.text))
	return err == nil
}

// findUnknownHeader returns the first row of delimited text, with the header above it,
// if the text has such a header. The table serves only to say what its columns are.
func findUnknownHeader(lines []string) (table, bool) {
	first := slices.IndexFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "#") && looksLikeData(line) })
	for above := first - 1; above >= 0; above-- {
		if strings.Trim(lines[above], separators+" ") == "" {
			continue
		}
		for _, separator := range []byte(separators) {
			d := dialect{separator: separator}
			header, _, headerErr := d.record(lines[above], above+1)
			r, _, err := d.record(lines[first], first+1)
			if headerErr == nil && err == nil && mayBeHeader(header.cells) && len(header.cells) == len(r.cells) {
				return table{line: header.line, columns: newColumns(header.cells), rows: []row{r}}, true
			}
		}
		break
	}
	return table{}, false
}

// lacks returns the error for a table that does not have the wanted columns. If the table
// could hold counters, the error lists its columns and suggests how to name them.
func (t *table) lacks(wanted string) error {
	subject := "the table"
	if t.name != "" {
		subject = fmt.Sprintf("table %q", t.name)
	}
	problem := subject + " does not have " + wanted
	name, mark, step := t.likelyColumns()
	if mark == "" || name == "" || t.assumed {
		return errorAt(t.line, "%s: export only the counter and token tables, or name the columns with --column", problem)
	}
	var headings []string
	for _, c := range t.columns {
		if c.key != "" {
			headings = append(headings, shellWord(c.heading))
		}
	}
	flags := func(role string) string {
		text := "--column name=" + name + " --column " + role + "=" + mark
		if step != "" {
			text += " --column step=" + step
		}
		return text
	}
	return errorAt(t.line, "%s.\nIts columns are %s. If it holds counters, check these guesses.\n"+
		"If %s is the last ID used, or if you are not sure, give\n  %s\nIf it is the first free ID, give\n  %s",
		problem, strings.Join(headings, ", "), mark, flags("last"), flags("next"))
}

// These hold parts of columns' keys, the most telling first.
var (
	stepWords = []string{"step", "increment", "batch", "cache", "size"}
	markWords = []string{"maxid", "next", "cur", "last", "max", "val", "count", "seq"}
	nameWords = []string{"name", "biz", "business", "tag", "key", "type", "code"}
)

// roleless matches the keys of columns that are not suggested for any role.
var roleless = regexp.MustCompile(`^(|id|version|description|remarks?|comment|.*time)$`)

// likelyColumns guesses the roles of t's columns from their names and the first row. It
// returns their headings as words for a shell, or "" where no column fits.
func (t *table) likelyColumns() (name, mark, step string) {
	if len(t.rows) == 0 || len(t.rows[0].cells) != len(t.columns) {
		return "", "", ""
	}
	taken := map[int]bool{}
	// The empty word is part of every key, so it stands for any column.
	pick := func(number bool, words ...string) string {
		for _, word := range words {
			for i, c := range t.columns {
				if !taken[i] && !roleless.MatchString(c.key) && strings.Contains(c.key, word) && (!number || isNumber(t.rows[0].cells[i])) {
					taken[i] = true
					return shellWord(c.heading)
				}
			}
		}
		return ""
	}
	step, mark, name = pick(true, stepWords...), pick(true, markWords...), pick(false, nameWords...)
	if name == "" {
		name = pick(false, "")
	}
	if mark == "" {
		mark = pick(true, "")
	}
	if name == "" && t.has("id") {
		name = "id"
	}
	return name, mark, step
}

var plainWord = regexp.MustCompile(`^[\pL\pN_.-]+$`)

// shellWord returns a heading in a form that is safe to print and to paste into a shell.
// The characters that it drops are no part of a column's key.
func shellWord(heading string) string {
	if heading = fmt.Sprintf("%.64s", cleanDescription(heading)); plainWord.MatchString(heading) {
		return heading
	}
	return "'" + strings.ReplaceAll(heading, "'", "") + "'"
}
