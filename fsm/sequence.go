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
	// passes the capacity. With series it only sums them up: it is the highest of their marks,
	// and falls when a period closes.
	Mark    ids.Position
	Created Millis
	// ScrambleKey is secret. It is a string so that sequences compare with ==.
	ScrambleKey string
	// OldCeiling is set by an import. The system that the sequence was imported from
	// must issue only IDs below it.
	OldCeiling int64
	imported   bool
	// Held is whether a gapless sequence waits for its next ID from the books; see [Raise].
	Held bool

	// deleted makes the record a tombstone, which keeps the definition and the mark.
	deleted bool
	// request identifies the last Create or Delete, so that its retry succeeds.
	request string
	// keys counts the request keys that are kept.
	keys  int
	usage usage
	// pendingSkip is the part of a restore's skip that did not fit below the max. The
	// mark takes it up if the max is raised.
	pendingSkip ids.Position
	// longestHorizon is the longest horizon that the sequence has ever had, and so the
	// longest that any of its leases can last.
	longestHorizon time.Duration
	// leaseFloor is set by a restore. No lease is granted before it, since the old
	// cluster's leases may last until then.
	leaseFloor Millis
	ceiling    ceiling[ids.Position]
	// createdIn is the serial of the archive's first plan after the sequence was created or
	// revived. It is dropped once a record holds that.
	createdIn uint64
	// formerKinds holds the kinds of the unused sequences that had this name before; see whyKept.
	formerKinds kindSet
	series      seriesTotals
	ledger      ledgerTotals
}

// The optional fields that come with an archive.
var (
	ceilingField = Feature{Name: "ceiling", Since: ArchiveFeature.Since}
	createdField = Feature{Name: "created in", Since: ArchiveFeature.Since}
	heldField    = Feature{Name: "held", Since: ArchiveFeature.Since}
)

func (s *Sequence) fields(c *codec) {
	definitionFields(c, &s.Definition)
	number(c, &s.Mark)
	number(c, &s.Created)
	text(c, &s.ScrambleKey)
	flag(c, &s.deleted)
	text(c, &s.request)
	number(c, &s.keys)
	s.usage.fields(c)
	number(c, &s.pendingSkip)
	number(c, &s.longestHorizon)
	number(c, &s.leaseFloor)
	number(c, &s.OldCeiling)
	flag(c, &s.imported)
}

func (s *Sequence) optionalFields(c *codec) {
	optional(c, ceilingField, &s.ceiling, ceilingFields)
	optional(c, heldField, &s.Held, flag)
	optional(c, createdField, &s.createdIn, number)
	optional(c, formerKindsField, &s.formerKinds, number)
	optionalDefinitionFields(c, &s.Definition)
	optional(c, seriesTotalsField, &s.series, seriesTotalsFields)
	optional(c, ledgerTotalsField, &s.ledger, ledgerTotalsFields)
}

// Deleted reports whether s is a tombstone.
func (s *Sequence) Deleted() bool { return s.deleted }

// Scrambler returns the permutation of a scrambled sequence.
func (s *Sequence) Scrambler() (*ids.Scrambler, error) {
	return ids.NewScrambler(s.Definition, []byte(s.ScrambleKey))
}

func sequenceKey(name string) []byte { return append([]byte{tableSequence}, name...) }

// sequence returns the sequence of that name, unless it is missing or deleted.
func (t *txn) sequence(name string) (Sequence, error) {
	s := &t.sequenceRecord
	if *s = (Sequence{}); !t.get(sequenceKey(name), s) {
		return Sequence{}, ids.ErrNotFound.Errorf("sequence %q does not exist: create it with `idraft sequence create`", name)
	}
	if s.deleted {
		return Sequence{}, ErrDeleted(name)
	}
	return *s, nil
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
	if t.meta.Archive.Holds(&s) {
		s.createdIn = 0
	}
	t.fixCeiling(&s)
	t.sequenceRecord = s
	t.put(sequenceKey(s.Name), &t.sequenceRecord)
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
		for key, stored := range t.scan([]byte{tableSequence}, append(sequenceKey(after), 0)) {
			if len(page) == limit {
				return
			}
			var s Sequence
			if t.decodeRecord(key, stored, &s) && !s.deleted {
				page = append(page, s)
			}
		}
	})
	return page, err
}

// All yields every sequence. It reads a page at a time, so that it delays no
// commit; different pages may therefore show different moments.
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
