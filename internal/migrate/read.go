package migrate

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/idraft/idraft/ids"
)

// Source is the service that a table comes from.
type Source string

// The known sources. The empty Source means: recognise it from the table.
const (
	Leaf    Source = "leaf"
	Tinyid  Source = "tinyid"
	CosID   Source = "cosid"
	Segment Source = "segment"
)

// Options is what the user has said about a file.
type Options struct {
	From    Source
	Columns Columns
}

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
	// Warnings say what Read assumed, and what the user should check.
	Warnings []string
}

// Read returns all rows of a file, or else an [ids.ErrInvalid] that gives the line and
// cause of the first few problems. No error contains a token.
func Read(in io.Reader, o Options) (Dump, error) {
	if _, known := schemas[o.From]; !known && o.From != "" {
		return Dump{}, ids.ErrInvalid.Errorf("unknown source %q: use leaf, tinyid, cosid or segment", o.From)
	}
	text, err := readText(in)
	if err != nil {
		return Dump{}, err
	}
	tables, err := parse(text, o)
	if err != nil {
		return Dump{}, err
	}
	return collect(tables, o)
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
	counters map[string]int     // indexes in Counters, by the name in NFC
	tokens   map[string]int     // indexes in Tokens, by secret
	grants   map[[2]string]bool // the pairs of secret and sequence that were seen
	problems problems
	oddNames int // how many names have a warning about their spelling
}

func collect(tables []table, o Options) (Dump, error) {
	c := collector{counters: map[string]int{}, tokens: map[string]int{}, grants: map[[2]string]bool{}}
	for i := range tables {
		c.addTable(&tables[i], o)
	}
	if err := c.problems.asError(); err != nil {
		return Dump{}, err
	}
	if c.Counters == nil && c.Tokens == nil {
		return Dump{}, ids.ErrInvalid.Errorf("the file has no rows")
	}
	if more := c.oddNames - maxListedErrors; more > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%d more names have such a spelling.", more))
	}
	return c.Dump, nil
}

func (c *collector) addTable(t *table, o Options) {
	reader, err := newRowReader(t, o)
	if err != nil {
		c.problems.add(err)
		return
	}
	if c.Source != "" && c.Source != reader.source {
		c.problems.add(errorAt(t.line, "these columns are those of %s, but the ones above are those of %s: import them from separate files", reader.source, c.Source))
		return
	}
	c.Source = reader.source
	for _, warning := range t.assumptions(reader.schema, o) {
		if !slices.Contains(c.Warnings, warning) {
			c.Warnings = append(c.Warnings, warning)
		}
	}
	if err := reader.checkTotal(t.rows); err != nil {
		c.problems.add(err)
	}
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
	key := norm.NFC.String(name)
	i, seen := c.counters[key]
	if !seen {
		c.counters[key] = len(c.Counters)
		c.Counters = append(c.Counters, counter)
		c.checkSpelling(r.line, name)
		return nil
	}
	switch first := c.Counters[i]; {
	case first.Definition.Name != name:
		return fmt.Errorf("%+q differs from %+q on line %d only in its Unicode normal form: keep one row, with the higher value", name, first.Definition.Name, first.Line)
	case first.Definition != counter.Definition || first.Next != counter.Next:
		return fmt.Errorf("%q is also on line %d, with other values: keep one row", name, first.Line)
	}
	return nil
}

func (c *collector) checkSpelling(line int, name string) {
	if warning := warnOfSpelling(name); warning != "" {
		if c.oddNames++; c.oddNames <= maxListedErrors {
			c.Warnings = append(c.Warnings, fmt.Sprintf("line %d: %s", line, warning))
		}
	}
}

func (c *collector) addToken(reader rowReader, r row) error {
	secret, err := reader.required(r, "mark")
	if err != nil {
		return err
	}
	name, err := reader.name(r)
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
		c.checkSpelling(r.line, name)
		c.Tokens[i].Sequences = append(c.Tokens[i].Sequences, name)
	}
	return nil
}
