// Package migrate reads the counter tables of other ID services, in the forms
// in which people export them.
//
// A mark that is read too low means duplicate IDs, so the package never
// guesses: it returns every data row of a file, or an error and nothing.
package migrate

import (
	"io"

	"github.com/idraft/idraft/ids"
)

// Source is the service that a table comes from.
type Source string

// The known sources. The empty Source means: recognise it from the columns.
const (
	Leaf    Source = "leaf"
	Tinyid  Source = "tinyid"
	CosID   Source = "cosid"
	Segment Source = "segment"
)

// Counter is one row of a counter table.
type Counter struct {
	Line int
	// Definition is valid. Its Start is the counter's lowest value, not Next.
	Definition ids.Definition
	// Next is the first ID that the old service cannot have issued.
	Next int64
}

// Token is one distinct Tinyid token, with the sequences that it may use.
type Token struct {
	Line      int
	Secret    string
	Sequences []string
}

// Dump is the content of one file, in the file's order.
type Dump struct {
	Source   Source
	Counters []Counter
	Tokens   []Token
}

// Read returns the whole of a file, or an [ids.ErrInvalid] that gives the line
// and cause of its first few faults. No error holds a token.
func Read(in io.Reader, from Source) (Dump, error) {
	if _, known := schemas[from]; !known && from != "" {
		return Dump{}, ids.ErrInvalid.Errorf("unknown source %q: use leaf, tinyid, cosid or segment", from)
	}
	text, err := readText(in)
	if err != nil {
		return Dump{}, err
	}
	tables, err := parse(text, from)
	if err != nil {
		return Dump{}, err
	}
	return collect(tables, from)
}
