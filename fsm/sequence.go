package fsm

import (
	"fmt"

	"github.com/idraft/idraft/ids"
)

// Sequence is the stored state of a sequence.
type Sequence struct {
	ids.Definition
	// Mark is how many values have been reserved. It never falls, and never
	// passes the capacity.
	Mark    ids.Position
	Created Millis

	// deleted makes the record a tombstone, which keeps all the rest.
	deleted bool
	// request identifies the last Create or Delete, so that its retry succeeds.
	request string
	keys    int
	usage   usage
}

func (s *Sequence) fields(c *codec) {
	definitionFields(c, &s.Definition)
	number(c, &s.Mark)
	number(c, &s.Created)
	flag(c, &s.deleted)
	text(c, &s.request)
	number(c, &s.keys)
	s.usage.fields(c)
}

func definitionFields(c *codec, d *ids.Definition) {
	text(c, &d.Name)
	number(c, &d.Mode)
	number(c, &d.Start)
	number(c, &d.Increment)
	number(c, &d.Max)
	number(c, &d.RangeSize)
	number(c, &d.MaxRange)
	number(c, &d.KeyRetention)
	text(c, &d.Description)
}

func sequenceKey(name string) []byte { return append([]byte{tableSequence}, name...) }

// sequence returns the sequence of that name, unless it is missing or deleted.
func (t *txn) sequence(name string) (Sequence, error) {
	var s Sequence
	if !t.get(sequenceKey(name), &s) {
		return Sequence{}, ids.ErrNotFound.Errorf("sequence %q does not exist: create it with `idraft sequence create`", name)
	}
	if s.deleted {
		return Sequence{}, ErrDeleted(name)
	}
	return s, nil
}

// ErrDeleted is the answer for a sequence that has been deleted.
func ErrDeleted(name string) error {
	return ids.ErrNotFound.Errorf("sequence %q was deleted: `idraft sequence create` revives it above its old IDs", name)
}

// save stores s and returns it as a result.
func (t *txn) save(s Sequence) Result {
	if s.Mark > s.Capacity() {
		t.fail(fmt.Errorf("broken invariant: the mark of %q, %d, is past its capacity", s.Name, s.Mark))
	}
	t.put(sequenceKey(s.Name), &s)
	return Result{Sequence: s}
}

// Sequence returns the sequence of that name, or [ids.ErrNotFound].
func (f *FSM) Sequence(name string) (s Sequence, err error) {
	if fault := f.view(func(t *txn) { s, err = t.sequence(name) }); fault != nil {
		return Sequence{}, fault
	}
	return s, err
}

// Sequences returns up to limit sequences whose names sort after the given one.
func (f *FSM) Sequences(after string, limit int) (page []Sequence, err error) {
	err = f.view(func(t *txn) {
		for key, sealed := range t.scan([]byte{tableSequence}, append(sequenceKey(after), 0)) {
			if len(page) == limit {
				return
			}
			var s Sequence
			if t.unpack(key, sealed, &s) && !s.deleted {
				page = append(page, s)
			}
		}
	})
	return page, err
}
