package migrate

import (
	"errors"
	"fmt"

	"github.com/idraft/idraft/ids"
)

// maxFaults bounds the faults that one error lists.
const maxFaults = 10

// collector gathers the tables of a file into one dump.
type collector struct {
	Dump
	counters map[string]int // places by name
	tokens   map[string]int // places by secret
	grants   map[[2]string]bool
	faults   []error
	unlisted int
}

func collect(tables []table, from Source) (Dump, error) {
	c := collector{counters: map[string]int{}, tokens: map[string]int{}, grants: map[[2]string]bool{}}
	for i := range tables {
		c.addTable(&tables[i], from)
	}
	if c.unlisted > 0 {
		c.faults = append(c.faults, fmt.Errorf("and %d more", c.unlisted))
	}
	if c.faults != nil {
		return Dump{}, errors.Join(c.faults...)
	}
	if c.Counters == nil && c.Tokens == nil {
		return Dump{}, ids.ErrInvalid.Errorf("the file has no rows")
	}
	return c.Dump, nil
}

func (c *collector) fault(err error) {
	if len(c.faults) == maxFaults {
		c.unlisted++
		return
	}
	c.faults = append(c.faults, err)
}

func (c *collector) addTable(t *table, from Source) {
	reader, err := newRowReader(t, from)
	if err != nil {
		c.fault(err)
		return
	}
	if c.Source != "" && c.Source != reader.source {
		c.fault(faultAt(t.line, "these columns are those of %s, but the ones above are those of %s: import them from separate files", reader.source, c.Source))
		return
	}
	c.Source = reader.source
	add := c.addCounter
	if reader.schema == tokenSchema {
		add = c.addToken
	}
	for _, r := range t.rows {
		if err := add(reader, r); err != nil {
			c.fault(faultAt(r.line, "%w", err))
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
	secret, err := reader.filled(r, "token")
	if err != nil {
		return err
	}
	name, err := reader.filled(r, "name")
	if err != nil {
		return err
	}
	if ids.CheckName(name) != nil { // its error quotes the value, which may be a misplaced token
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
