package httpapi

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
)

// field is a member of a JSON object. Its value is kept as it was written, so that no number
// passes through a float.
type field struct {
	name  string
	value json.RawMessage
}

// parseObject returns the fields of a JSON object in their order. what names the object in an error.
//
// [json.Unmarshal] would match names in any case, keep the last of two that are equal, and
// replace invalid UTF-8. Each could give a sequence an attribute that can never be changed.
func parseObject(what string, data []byte) (fields []field, err error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if !utf8.Valid(data) {
		return nil, ids.ErrInvalid.Errorf("%s must be JSON in UTF-8", what)
	}
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, ids.ErrInvalid.Errorf("%s must be a JSON object: %v", what, err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, ids.ErrInvalid.Errorf("%s must be a JSON object", what)
	}
	// The data is valid JSON, so the decoder cannot fail.
	for seen := map[string]bool{}; decoder.More(); {
		name, _ := decoder.Token()
		f := field{name: name.(string)}
		_ = decoder.Decode(&f.value)
		if seen[f.name] {
			return nil, ids.ErrInvalid.Errorf("%s has the field %.40q more than once", what, f.name)
		}
		if strings.ContainsRune(f.literal(), utf8.RuneError) && !bytes.ContainsRune(f.value, utf8.RuneError) {
			return nil, ids.ErrInvalid.Errorf("the field %.40q has a \\u escape that stands for no character", f.name)
		}
		seen[f.name], fields = true, append(fields, f)
	}
	return fields, nil
}

// text returns the content of a string.
func (f field) text() (text string, err error) {
	if f.value[0] != '"' {
		return "", ids.ErrInvalid.Errorf("%s must be a string, not %.40s", f.name, f.value)
	}
	err = json.Unmarshal(f.value, &text)
	return text, err
}

// literal returns the content of a string, or any other value as it is written. The caller parses it.
func (f field) literal() string {
	if text, err := f.text(); err == nil {
		return text
	}
	return string(f.value)
}
