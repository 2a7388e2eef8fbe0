package migrate

import (
	"errors"
	"fmt"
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

// Read returns all rows of a file, or else an [ids.ErrInvalid] that gives the line and
// cause of the first few problems. No error contains a token.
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

// maxListedErrors is the most problems that one error lists.
const maxListedErrors = 10

// problems holds the first errors of a file, and counts the rest.
type problems struct {
	listed  []error
	omitted int
}

func (p *problems) add(err error) {
	if len(p.listed) == maxListedErrors {
		p.omitted++
		return
	}
	p.listed = append(p.listed, err)
}

func (p *problems) asError() error {
	if p.omitted > 0 {
		return errors.Join(errors.Join(p.listed...), fmt.Errorf("and %d more", p.omitted))
	}
	return errors.Join(p.listed...)
}

// collector gathers the tables of a file into one dump.
type collector struct {
	Dump
	counters map[string]int     // indexes in Counters, by name
	tokens   map[string]int     // indexes in Tokens, by secret
	grants   map[[2]string]bool // the pairs of secret and sequence that were seen
	problems problems
}

func collect(tables []table, from Source) (Dump, error) {
	c := collector{counters: map[string]int{}, tokens: map[string]int{}, grants: map[[2]string]bool{}}
	for i := range tables {
		c.addTable(&tables[i], from)
	}
	if err := c.problems.asError(); err != nil {
		return Dump{}, err
	}
	if c.Counters == nil && c.Tokens == nil {
		return Dump{}, ids.ErrInvalid.Errorf("the file has no rows")
	}
	return c.Dump, nil
}

func (c *collector) addTable(t *table, from Source) {
	reader, err := newRowReader(t, from)
	if err != nil {
		c.problems.add(err)
		return
	}
	if c.Source != "" && c.Source != reader.source {
		c.problems.add(errorAt(t.line, "these columns are those of %s, but the ones above are those of %s: import them from separate files", reader.source, c.Source))
		return
	}
	c.Source = reader.source
	add := c.addCounter
	if reader.schema == tokenSchema {
		add = c.addToken
	}
	for _, r := range t.rows {
		if err := add(reader, r); err != nil {
			c.problems.add(errorAt(r.line, "%w", err))
		}
	}
}

func (c *collector) addCounter(reader rowReader, r row) error {
	counter, err := reader.counter(r)
	if err != nil {
		return err
	}
	name := counter.Definition.Name
	i, seen := c.counters[name]
	if !seen {
		c.counters[name] = len(c.Counters)
		c.Counters = append(c.Counters, counter)
	} else if first := c.Counters[i]; first.Definition != counter.Definition || first.Next != counter.Next {
		return fmt.Errorf("%q is also on line %d, with other values: keep one row", name, first.Line)
	}
	return nil
}

func (c *collector) addToken(reader rowReader, r row) error {
	secret, err := reader.required(r, "token")
	if err != nil {
		return err
	}
	name, err := reader.required(r, "name")
	if err != nil {
		return err
	}
	if ids.CheckName(name) != nil { // its own error would quote the value, which may be a misplaced token
		return errors.New("biz_type is too long or unprintable")
	}
	i, seen := c.tokens[secret]
	if !seen {
		i, c.tokens[secret] = len(c.Tokens), len(c.Tokens)
		c.Tokens = append(c.Tokens, Token{Line: r.line, Secret: secret})
	}
	if grant := [2]string{secret, name}; !c.grants[grant] {
		c.grants[grant] = true
		c.Tokens[i].Sequences = append(c.Tokens[i].Sequences, name)
	}
	return nil
}
