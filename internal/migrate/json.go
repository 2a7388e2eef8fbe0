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
	tables  []table
}

func parseJSON(text string) ([]table, error) {
	j := jsonReader{decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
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
		return cell{text: token.String()}, nil
	case json.Delim:
		if token == '{' {
			return cell{kind: expression}, j.object(depth + 1)
		}
		return cell{kind: expression}, j.array(depth + 1)
	}
	return cell{kind: null}, err
}

func (j *jsonReader) array(depth int) error {
	for j.decoder.More() {
		if err := j.element(depth); err != nil {
			return err
		}
	}
	_, err := j.token()
	return err
}

func (j *jsonReader) object(depth int) error {
	r := row{line: j.line}
	var columns []string
	wrapper := false
	for j.decoder.More() {
		token, err := j.token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		c, err := j.value(depth)
		if err != nil {
			return err
		}
		// phpMyAdmin lists notes about the export beside its tables.
		note := key == "type" && (c.text == "header" || c.text == "database")
		wrapper = wrapper || note || c.kind == expression
		columns, r.cells = append(columns, columnKey(key)), append(r.cells, c)
	}
	if _, err := j.token(); err != nil {
		return err
	}
	if wrapper && !hasAny(columns, "maxid", "lastmaxid", "biztag", "biztype") {
		return nil
	}
	if n := len(j.tables); n == 0 || !slices.Equal(j.tables[n-1].columns, columns) {
		j.tables = append(j.tables, table{line: r.line, columns: columns})
	}
	t := &j.tables[len(j.tables)-1]
	t.rows = append(t.rows, r)
	return nil
}
