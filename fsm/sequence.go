package fsm

import (
	"fmt"
	"iter"
	"time"

	"github.com/idraft/idraft/ids"
)

// Sequence is the stored state of a sequence.
type Sequence struct {
	ids.Definition
	// Mark is how many values have been reserved. It never falls, and never
	// passes the capacity.
	Mark    ids.Position
	Created Millis
	// ScrambleKey is secret. It is text only so that sequences can be compared.
	ScrambleKey string
	// OldCeiling is, once imported, the ID below which the old system must stay.
	OldCeiling int64
	imported   bool

	// deleted makes the record a tombstone, which keeps all the rest.
	deleted bool
	// request identifies the last Create or Delete, so that its retry succeeds.
	request string
	keys    int
	usage   usage
	// owed is the part of a restore's skip that lay past the max.
	owed ids.Position
	// longestHorizon bounds every lease so far, and none begins before leaseFloor.
	longestHorizon time.Duration
	leaseFloor     Millis
}

func (s *Sequence) fields(c *codec) {
	definitionFields(c, &s.Definition)
	number(c, &s.Mark)
	number(c, &s.Created)
	text(c, &s.ScrambleKey)
	flag(c, &s.deleted)
	text(c, &s.request)
	number(c, &s.keys)
	s.usage.fields(c)
	number(c, &s.owed)
	number(c, &s.longestHorizon)
	number(c, &s.leaseFloor)
	number(c, &s.OldCeiling)
	flag(c, &s.imported)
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
	number(c, &d.Kind)
	text(c, &d.Prefix)
	number(c, &d.Width)
	number(c, &d.ScrambleBits)
	number(c, &d.ScrambleDigits)
	number(c, &d.UUIDVersion)
	if d.Kind == ids.Snowflake {
		snowflakeFields(c, &d.Snowflake)
	}
}

func snowflakeFields(c *codec, s *ids.SnowflakeSettings) {
	fields, tick, epoch := s.Layout.Fields(), s.Layout.Tick(), Millis(s.Layout.Epoch().UnixMilli())
	text(c, &fields)
	number(c, &tick)
	number(c, &epoch)
	if c.reading {
		var err error
		if s.Layout, err = ids.NewLayout(fields, tick, epoch.Time()); err != nil {
			c.fail(errMalformed)
		}
	}
	number(c, &s.ClockPolicy)
	number(c, &s.MaxWait)
	number(c, &s.FirstWorker)
	number(c, &s.LastWorker)
	number(c, &s.Horizon)
}

// Scrambler returns the map of a scrambled sequence.
func (s *Sequence) Scrambler() (*ids.Scrambler, error) {
	return ids.NewScrambler(s.Definition, []byte(s.ScrambleKey))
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

// All yields every sequence. It reads a page at a time, so it holds up no
// commit, and sees no single moment.
func (f *FSM) All() iter.Seq[Sequence] { return f.After("") }

// After is All for the sequences whose names sort after the given one.
func (f *FSM) After(name string) iter.Seq[Sequence] {
	return func(yield func(Sequence) bool) {
		for after := name; ; {
			page, _ := f.Sequences(after, 256) // a fault stops the node
			if len(page) == 0 {
				return
			}
			for _, s := range page {
				if after = s.Name; !yield(s) {
					return
				}
			}
		}
	}
}
