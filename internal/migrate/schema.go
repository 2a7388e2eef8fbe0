package migrate

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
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
	mark  string   // the column that says how far the counter has come
	also  []string // further columns that must be there
}

const wantedColumns = "biz_tag and max_id (Leaf), biz_type and max_id (Tinyid or a segment table), or name and last_max_id (CosId)"

var schemas = map[Source]*schema{
	Leaf: {
		source: Leaf, table: "leaf_alloc", names: []string{"biz_tag"}, mark: "max_id", minColumns: 3,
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
	}, name)
}

func columnKeys(cells []cell) []string {
	keys := make([]string, len(cells))
	for i, c := range cells {
		keys[i] = columnKey(c.text)
	}
	return keys
}

func hasAny(columns []string, keys ...string) bool {
	return slices.ContainsFunc(columns, func(column string) bool { return slices.Contains(keys, column) })
}

// isHeader reports whether cells name the columns of a known table. A row that holds a
// number is never a header, because a sequence may be named max_id.
func isHeader(cells []cell) bool {
	if len(cells) < 2 || holdsNumber(cells) {
		return false
	}
	keys := columnKeys(cells)
	return hasAny(keys, "maxid", "lastmaxid") || hasAny(keys, "token") && hasAny(keys, "biztype")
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
		t.columns = append(t.columns, columnKey(name))
	}
	t.assumed = true
	return nil
}

// recognise returns the schema that matches t's columns.
func (t *table) recognise(from Source) (*schema, error) {
	var s *schema
	switch marked := hasAny(t.columns, "maxid"); {
	case hasAny(t.columns, "lastmaxid") && !marked:
		s = schemas[CosID]
	case hasAny(t.columns, "token") && hasAny(t.columns, "biztype") && !marked:
		s = tokenSchema
	case !marked && t.name != "":
		return nil, errorAt(t.line, "table %q does not have %s: dump only the counter and token tables", t.name, wantedColumns)
	case !marked:
		return nil, errorAt(t.line, "the row does not have %s", wantedColumns)
	case hasAny(t.columns, "delta", "remainder"), t.name == schemas[Tinyid].table, from == Tinyid:
		s = schemas[Tinyid]
	case hasAny(t.columns, "beginid") && from != Segment:
		s = schemas[Tinyid]
	case hasAny(t.columns, "biztag") && from != Segment:
		s = schemas[Leaf]
	default:
		s = schemas[Segment]
	}
	if from != "" && from != s.source {
		return nil, errorAt(t.line, "the columns are those of %s, not %s: leave out --from, or correct it", s.source, from)
	}
	return s, nil
}

// layout maps each role to the index of its column. A role is the usual name of a
// column that the import reads, except that the column with the sequence's name always
// has the role "name".
type layout map[string]int

func (t *table) layout(s *schema) (layout, error) {
	l := layout{}
	required := append([]string{"name", s.mark}, s.also...)
	for _, role := range append(slices.Clone(required), "step", "description") {
		names := []string{role}
		switch role {
		case "name":
			names = s.names
		case "description":
			names = append(names, "remark", "comment")
		}
		for _, name := range names {
			key := columnKey(name)
			if i := slices.Index(t.columns, key); i >= 0 {
				if slices.Contains(t.columns[i+1:], key) {
					return nil, errorAt(t.line, "there are two columns named %s", name)
				}
				l[role] = i
				break
			}
		}
		if _, found := l[role]; !found && slices.Contains(required, role) {
			return nil, errorAt(t.line, "the %s table has no column %s", s.source, strings.Join(names, " or "))
		}
	}
	return l, nil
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

// required returns the text of a role in r. It fails unless that is a plain, complete
// value.
func (l layout) required(r row, role string) (string, error) {
	switch c := l.cell(r, role); {
	case c.kind == null:
		return "", fmt.Errorf("%s is NULL", role)
	case c.kind == expression:
		return "", fmt.Errorf("%s is not a plain value", role)
	case r.unterminated && l[role] == len(r.cells)-1:
		return "", fmt.Errorf("the file ends in %s without a line break, so it may be cut off: if the value is whole, add a line break", role)
	case c.text == "":
		return "", fmt.Errorf("%s is empty", role)
	default:
		return c.text, nil
	}
}
