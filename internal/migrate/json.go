package migrate

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// maxDepth bounds the nesting of the JSON. No tool wraps its rows nearly this deep.
const maxDepth = 16

// jsonReader finds the objects that are rows, at any depth. It reads the JSON token by
// token, because decoding into a map would hide a repeated key and lose the line
// numbers.
type jsonReader struct {
	decoder *json.Decoder
	text    string
	offset  int // how far into text the lines have been counted
	line    int
	options Options
	tables  []table
	// sealed is how many of the tables can take no more rows, since an array has begun or ended.
	sealed int
}

func parseJSON(text string, o Options) ([]table, error) {
	j := jsonReader{decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1, options: o}
	j.decoder.UseNumber()
	for !blank(text[j.offset:]) {
		if err := j.element(0); err != nil {
			return nil, err
		}
	}
	return j.tables, nil
}

func (j *jsonReader) token() (json.Token, error) {
	token, err := j.decoder.Token()
	offset := int(j.decoder.InputOffset())
	j.line += strings.Count(j.text[j.offset:offset], "\n")
	j.offset = offset
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errorAt(j.line, "the JSON is cut off")
	case err != nil:
		return nil, errorAt(j.line, "the JSON is malformed: %v", err)
	}
	return token, nil
}

// element reads a value at the top level or in an array, where only an object or an
// array may stand.
func (j *jsonReader) element(depth int) error {
	c, err := j.value(depth)
	if err == nil && c.kind != expression {
		return errorAt(j.line, "found a bare value where an object with column names belongs")
	}
	return err
}

func (j *jsonReader) value(depth int) (cell, error) {
	if depth > maxDepth {
		return cell{}, errorAt(j.line, "the JSON is nested more than %d deep", maxDepth)
	}
	token, err := j.token()
	switch token := token.(type) {
	case string:
		return cell{text: token}, nil
	case json.Number:
		return cell{text: token.String(), kind: numeral}, nil
	case json.Delim:
		if token == '{' {
			return cell{kind: expression}, j.object(depth + 1)
		}
		return cell{kind: expression}, j.array(depth + 1)
	}
	return cell{kind: null}, err
}

func (j *jsonReader) array(depth int) error {
	j.sealed = len(j.tables)
	for j.decoder.More() {
		if err := j.element(depth); err != nil {
			return err
		}
	}
	j.sealed = len(j.tables)
	_, err := j.token()
	return err
}

func (j *jsonReader) object(depth int) error {
	r := row{line: j.line}
	var keys columns
	wrapper, fromPHPMyAdmin := false, false
	first, name := len(j.tables), ""
	for j.decoder.More() {
		token, err := j.token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		before := len(j.tables)
		c, err := j.value(depth)
		if err != nil {
			return err
		}
		// DBeaver puts the rows under the name of their table.
		if schemaOfTable(strings.ToLower(key)) != nil {
			j.nameTables(before, key)
		}
		// phpMyAdmin lists notes about the export beside its tables.
		note := key == "type" && (c.text == "header" || c.text == "database")
		fromPHPMyAdmin = fromPHPMyAdmin || note || key == "type" && c.text == "table"
		if key == "name" {
			name = c.text
		}
		wrapper = wrapper || note || c.kind == expression
		keys, r.cells = append(keys, newColumn(key)), append(r.cells, c)
	}
	if _, err := j.token(); err != nil {
		return err
	}
	given := j.options.Columns
	if wrapper && !keys.has("max_id", "last_max_id", "biz_tag", "biz_type", given.mark()) && (fromPHPMyAdmin || !keys.has(given.Name)) {
		if fromPHPMyAdmin {
			j.nameTables(first, name)
		}
		return nil
	}
	if n := len(j.tables); n == j.sealed || !slices.Equal(j.tables[n-1].columns, keys) {
		j.tables = append(j.tables, table{line: r.line, columns: keys})
	}
	t := &j.tables[len(j.tables)-1]
	t.rows = append(t.rows, r)
	return nil
}

// nameTables gives a name to the tables from index first on.
func (j *jsonReader) nameTables(first int, name string) {
	for i := first; i < len(j.tables); i++ {
		j.tables[i].name = strings.ToLower(name)
	}
}
