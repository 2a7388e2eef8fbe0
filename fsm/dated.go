package fsm

import (
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/datedkey"
)

// DatedKey is what a key such as order:20270301 stands for. The zero value is for a key that is
// only a name.
type DatedKey struct {
	// Sequence names the sequence that the key belongs to. It resets, and may be deleted.
	Sequence string
	Series   ids.Series
	// Err is why the key names none of the sequence's series.
	Err error
}

// DatedKey returns what a key stands for. A sequence of that very name, even a deleted one, makes
// it only a name.
func (f *FSM) DatedKey(key string) (dated DatedKey, err error) {
	err = f.view(func(t *txn) {
		if !t.get(sequenceKey(key), new(Sequence)) {
			dated = t.datedKey(key)
		}
	})
	return dated, err
}

// datedKey returns what a key stands for if no sequence has it as its name.
//
// order:eu:20270301 may suit both a sequence order:eu and a scoped sequence order. The older one
// gets it, so that creating the other moves no caller to a counter that starts again.
func (t *txn) datedKey(text string) DatedKey {
	key, ok := datedkey.Parse(text)
	if !ok {
		return DatedKey{}
	}
	owner, scope := t.resetting(key.Stem), ""
	suits := func(s *Sequence, scoped bool) bool { return s != nil && s.Reset == key.Reset && s.Scoped == scoped }
	if name, last, ok := key.Scoped(); ok {
		outer := t.resetting(name)
		if outer != nil && outer.Scoped && (owner == nil || suits(outer, true) && (!suits(owner, false) || outer.Created < owner.Created)) {
			owner, scope = outer, last
		}
	}
	if owner == nil {
		return DatedKey{}
	}
	dated := DatedKey{Sequence: owner.Name}
	if period, exists := key.Period(); exists && suits(owner, scope != "") {
		dated.Series = ids.Series{Scope: scope, Period: period}
	} else {
		dated.Err = ids.ErrInvalid.Errorf("key %q names no series of sequence %q, which resets %v: write %s, with a date that exists",
			text, owner.Name, owner.Reset, datedkey.Pattern(owner.Name, owner.Reset, owner.Scoped))
	}
	return dated
}

// resetting returns the sequence of that name if it has dated keys, and otherwise nil. A deleted
// one keeps them if it has issued numbers, since a new counter would repeat those.
func (t *txn) resetting(name string) *Sequence {
	s := new(Sequence)
	if !t.get(sequenceKey(name), s) || s.Reset == ids.Never || s.deleted && t.neverIssued(s) {
		return nil
	}
	return s
}

// TakenKeys counts the dated keys of def that are the names of sequences, deleted ones included,
// and returns the last of them.
func (f *FSM) TakenKeys(def ids.Definition) (last string, count int) {
	_ = f.view(func(t *txn) { // a fault stops the node
		prefix := sequenceKey(def.Name + ":")
		for key := range t.scan(prefix, prefix) {
			if name := string(key[1:]); isDatedKeyOf(def, name) {
				last, count = name, count+1
			}
		}
	})
	return last, count
}

func isDatedKeyOf(def ids.Definition, text string) bool {
	key, ok := datedkey.Parse(text)
	if !ok || key.Reset != def.Reset {
		return false
	}
	name := key.Stem
	if def.Scoped {
		name, _, _ = key.Scoped()
	}
	_, exists := key.Period()
	return exists && name == def.Name
}

// checkNotDated refuses a new name that is a dated key. A sequence of that name would take the
// key's callers from their series and repeat its numbers, so only a plain Create may make one.
func (t *txn) checkNotDated(name string) error {
	dated := t.datedKey(name)
	if dated.Sequence == "" {
		return nil
	}
	return ids.ErrConflict.Errorf("%q is a dated key of sequence %q, and a sequence of that name would be a second counter for it: "+
		"raise the series with `idraft sequence advance --date` or a Redis SET of the key; "+
		"if a separate sequence is meant, make it first with a plain `idraft sequence create`", name, dated.Sequence)
}
