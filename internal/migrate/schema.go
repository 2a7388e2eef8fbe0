package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// schema describes one kind of table.
type schema struct {
	source Source
	table  string
	// order lists the columns as the source's own CREATE TABLE does. A file without a
	// header is read in this order, and must have the first minColumns of them.
	order      []string
	minColumns int
	// names are the columns that may name the sequence, the likeliest first.
	names []string
	mark  string // the column that says how far the counter has come
	// markIsFree is set if the mark is the first free ID, and not the last reserved one.
	markIsFree bool
	step       string   // the column of the step, if the user has named one
	also       []string // further columns that must be there
}

var schemas = map[Source]*schema{
	Leaf: {
		source: Leaf, table: "leaf_alloc", names: []string{"biz_tag"}, mark: "max_id", markIsFree: true, minColumns: 3,
		order: []string{"biz_tag", "max_id", "step", "description", "update_time"},
	},
	Tinyid: {
		source: Tinyid, table: "tiny_id_info", names: []string{"biz_type"}, mark: "max_id", also: []string{"delta", "remainder"}, minColumns: 7,
		order: []string{"id", "biz_type", "begin_id", "max_id", "step", "delta", "remainder", "create_time", "update_time", "version"},
	},
	CosID: {
		source: CosID, table: "cosid", names: []string{"name"}, mark: "last_max_id", minColumns: 2,
		order: []string{"name", "last_max_id", "last_fetch_time"},
	},
	Segment: {
		source: Segment, table: "id_generator", names: []string{"biz_type", "biz_tag", "type", "name"}, mark: "max_id", minColumns: 4,
		order: []string{"id", "max_id", "step", "biz_type", "version"},
	},
}

// leafLookalike is a segment table that has Leaf's biz_tag.
var leafLookalike = &schema{source: Segment, names: []string{"biz_tag", "biz_type"}, mark: "max_id"}

// tokenSchema is Tinyid's token table. Its mark column is the one that holds the
// token.
var tokenSchema = &schema{
	source: Tinyid, table: "tiny_id_token", names: []string{"biz_type"}, mark: "token", minColumns: 3,
	order: []string{"id", "token", "biz_type", "remark", "create_time", "update_time"},
}

func schemaOfTable(name string) *schema {
	for _, s := range schemas {
		if s.table == name {
			return s
		}
	}
	if name == tokenSchema.table {
		return tokenSchema
	}
	return nil
}

// columnKey normalises the name of a column, so that max_id, "Max ID" and maxId are
// equal.
func columnKey(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFC.String(name))
}

// column is a heading as the file has it, and its [columnKey].
type column struct{ heading, key string }

func newColumn(heading string) column { return column{heading, columnKey(heading)} }

type columns []column

func newColumns(cells []cell) columns {
	all := make(columns, len(cells))
	for i, c := range cells {
		all[i] = newColumn(c.text)
	}
	return all
}

// index returns the index of the first column with the given name, or -1.
func (all columns) index(name string) int {
	key := columnKey(name)
	return slices.IndexFunc(all, func(c column) bool { return c.key == key && key != "" })
}

// has reports whether there is a column with any of the given names.
func (all columns) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return all.index(name) >= 0 })
}

// wanted describes the columns by which a table is recognised.
func (o Options) wanted() string {
	if mark := o.Columns.mark(); mark != "" {
		return "the column " + mark
	}
	return "biz_tag and max_id (Leaf), biz_type and max_id (Tinyid or a segment table), or name and last_max_id (CosId)"
}

func (o Options) noHeader() string {
	return "found no header with " + o.wanted() + ": add one, or name the source with --from; for other headings, use --column"
}

// isHeader reports whether cells name the columns of a known table, or of the one that
// o describes. A row that holds a number is never a header, because a sequence may be
// named max_id.
func (o Options) isHeader(cells []cell) bool {
	if len(cells) < 2 || holdsNumber(cells) {
		return false
	}
	all := newColumns(cells)
	return all.has("max_id", "last_max_id", o.Columns.mark()) || all.has("token") && all.has("biz_type")
}

func holdsNumber(cells []cell) bool {
	return slices.ContainsFunc(cells, func(c cell) bool { return isDigits(strings.TrimSpace(c.text)) })
}

// assumeColumns gives a table without a header the usual columns of s.
func (t *table) assumeColumns(s *schema) error {
	if t.columns != nil {
		return nil
	}
	first := t.rows[0]
	if len(first.cells) < s.minColumns || len(first.cells) > len(s.order) {
		return errorAt(first.line, "the row has %d values and no header, but %s has the columns %s: export it with column names",
			len(first.cells), s.table, strings.Join(s.order, ", "))
	}
	for _, name := range s.order[:len(first.cells)] {
		t.columns = append(t.columns, newColumn(name))
	}
	t.assumed = true
	return nil
}

// recognise returns the schema that matches t's columns. A table is read as Leaf's only
// if its name or the user says so: home-made tables copy Leaf's columns, and most of
// them keep the last reserved ID in max_id, which Leaf's reading would issue again.
func (t *table) recognise(o Options) (*schema, error) {
	var s *schema
	from, given := o.From, o.Columns.mark()
	switch marked := t.has(cmp.Or(given, "max_id")); {
	case !marked && given == "" && t.has("last_max_id"):
		s = schemas[CosID]
	case !marked && t.has("token") && t.has("biz_type"):
		// Each row becomes a credential, so another table of tokens must not pass for this.
		if s = tokenSchema; t.name != "" && t.name != s.table && from == "" {
			return nil, errorAt(t.line, "table %q may not hold Tinyid's tokens, which are in %s: leave it out, or give --from tinyid", t.name, s.table)
		}
	case !marked:
		return nil, t.lacks(o.wanted())
	case given != "" && from != "":
		s = schemas[from]
	case t.has("remainder"), t.name == schemas[Tinyid].table, from == Tinyid:
		s = schemas[Tinyid]
	case given == "" && (t.has("delta") || t.has("begin_id") && from != Segment):
		s = schemas[Tinyid]
	case from != Segment && t.has("biz_tag", o.Columns.Name) && (from == Leaf || t.name == schemas[Leaf].table):
		s = schemas[Leaf]
	case from == "" && t.has("biz_tag"):
		s = leafLookalike
	default:
		s = schemas[Segment]
	}
	if from != "" && from != s.source {
		return nil, errorAt(t.line, "the columns are those of %s, not %s: leave out --from, or correct it", s.source, from)
	}
	if s == tokenSchema {
		return s, nil
	}
	return s.with(o.Columns), nil
}

// with returns s, changed to read the columns that the user has named.
func (s schema) with(c Columns) *schema {
	if c.Name != "" {
		s.names = []string{c.Name}
	}
	if c.mark() != "" {
		s.mark, s.markIsFree = c.mark(), c.Next != ""
	}
	s.step = c.Step
	return &s
}

// layout maps each role to the index of its column. A role is the usual name of a
// column that the import reads, except that the column with the sequence's name always
// has the role "name", and the mark has the role "mark".
type layout map[string]int

func (t *table) layout(s *schema) (layout, error) {
	type role struct {
		name     string
		columns  []string // the likeliest first
		required bool
	}
	roles := []role{{"mark", []string{s.mark}, true}, {"name", s.names, true}, {"step", []string{cmp.Or(s.step, "step")}, s.step != ""}}
	for _, name := range s.also {
		if !t.has(name) {
			return nil, errorAt(t.line, "the %s table has no column %s: export all its columns; if it is a home-made table, "+
				"give --from segment --column last=%s", s.source, name, s.mark)
		}
		roles = append(roles, role{name, []string{name}, true})
	}
	roles = append(roles, role{"description", []string{"description", "remark", "comment"}, false})

	l, taken := layout{}, map[int]bool{}
	for _, role := range roles {
		for _, name := range role.columns {
			if i := t.index(name); i >= 0 && !taken[i] {
				if t.columns[i+1:].has(name) {
					return nil, errorAt(t.line, "there are two columns named %s", name)
				}
				l[role.name], taken[i] = i, true
				break
			}
		}
		if _, found := l[role.name]; !found && role.required {
			return nil, t.lacks("the column " + strings.Join(role.columns, " or "))
		}
	}
	return l, nil
}

// assumptions returns what the reading of t by s takes for granted, for the user to check.
func (t *table) assumptions(s *schema, o Options) (warnings []string) {
	subject := "the file does not name its table"
	if t.name != "" {
		subject = fmt.Sprintf("table %q could come from any service", t.name)
	}
	switch certain := o.From != "" || t.name == s.table && s.source != Segment; {
	case certain:
	case s == tokenSchema:
		warnings = append(warnings, subject+", and its rows are taken for Tinyid's tokens. --from tinyid confirms that.")
	case o.Columns.mark() != "":
	case s.source == Segment:
		hint := "give --column next=max_id"
		if t.has("biz_tag") {
			hint = "as in Leaf or in idraft's export, give --from leaf"
		}
		warnings = append(warnings, fmt.Sprintf("the source is not certain: %s.\n"+
			"So max_id is read the higher way, as the last ID used, which at worst skips one ID.\nIf it is the first free ID, %s.", subject, hint))
	default:
		warnings = append(warnings, fmt.Sprintf("the source is not certain: %s.\n"+
			"So %s is read the higher way, as the last ID used. --from %s confirms that.", subject, s.mark, s.source))
	}
	if t.assumed && o.From == "" && s.source == Segment {
		warnings = append(warnings, fmt.Sprintf("the dump does not name the columns of %q, so they are taken to be %s.\n"+
			"If they are not, dump it with its CREATE TABLE.", t.name, strings.Join(s.order[:len(t.columns)], ", ")))
	}
	if t.maybeEscaped {
		warnings = append(warnings, `backslashes are read as they are. If \n or \\ is the mysql client's escape, import its output unchanged.`)
	}
	if names := slices.DeleteFunc(slices.Clone(s.names), func(name string) bool { return !t.has(name) }); len(names) > 1 {
		warnings = append(warnings, fmt.Sprintf("the names are read from %s. If callers ask by %s, give --column name=%[2]s.", names[0], names[1]))
	}
	return warnings
}

// cell returns the value of a role in r, which is NULL if the table has no such
// column.
func (l layout) cell(r row, role string) cell {
	i, found := l[role]
	if !found {
		return cell{kind: null}
	}
	return cell{text: strings.TrimSpace(r.cells[i].text), kind: r.cells[i].kind}
}

// label returns what errors call a role.
func (s *schema) label(role string) string {
	if role == "mark" {
		return s.mark
	}
	return role
}

// required returns the text of a role in r. It fails unless that is a plain, complete
// value.
func (rr rowReader) required(r row, role string) (string, error) {
	switch c, label := rr.cell(r, role), rr.label(role); {
	case c.kind == null:
		return "", fmt.Errorf("%s is NULL", label)
	case c.kind == expression:
		return "", fmt.Errorf("%s is not a plain value", label)
	case r.unterminated && rr.layout[role] == len(r.cells)-1:
		return "", fmt.Errorf("the file ends in %s without a line break, so it may be cut off: if the value is whole, add a line break", label)
	case c.text == "":
		return "", fmt.Errorf("%s is empty", label)
	default:
		return c.text, nil
	}
}
