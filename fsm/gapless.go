package fsm

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/idraft/idraft/ids"
)

// The most expired request keys that one command drops. A grant adds one key and
// drops up to two, so only an idle sequence needs [ExpireKeys].
const (
	dropPerGrant  = 2
	dropPerExpiry = 2000
)

// grantedRange is the positions that a request key was given.
type grantedRange struct{ from, to ids.Position }

func (r *grantedRange) fields(c *codec) {
	number(c, &r.from)
	number(c, &r.to)
}

// keyAge records when a request key was first used. It is stored under the first
// position of the key's range, so a scan meets the oldest keys first.
type keyAge struct {
	key    string
	uptime time.Duration
}

func (k *keyAge) fields(c *codec) {
	text(c, &k.key)
	number(c, &k.uptime)
}

// keyPrefix ends the name with a zero byte, which no name contains.
func keyPrefix(table byte, name string) []byte {
	return append(append(append(make([]byte, 0, len(name)+64), table), name...), 0)
}

func rangeKey(name, key string) []byte { return append(keyPrefix(tableKey, name), key...) }

// Grant gives a range of a gapless sequence to a request key, or finds the one
// that the key already has.
type Grant struct {
	Name string
	// Key is empty only under [FSM.ReplayUncommitted], and is then not kept.
	Key string
	// Count 0 means the sequence's range size for a new key, and any count for a kept one.
	Count int64
	// Seen is the position just past the highest range that the client has received. If
	// the mark is below it, the cluster has lost history, and the grant is refused.
	Seen ids.Position
}

func (*Grant) opcode() opcode { return opGrant }

func (cmd *Grant) fields(c *codec) {
	text(c, &cmd.Name)
	text(c, &cmd.Key)
	number(c, &cmd.Count)
	number(c, &cmd.Seen)
}

func (cmd *Grant) apply(t *txn) Result {
	s, err := t.gapless(cmd.Name)
	if err != nil {
		return Result{Err: err}
	}
	var kept grantedRange
	if t.get(rangeKey(s.Name, cmd.Key), &kept) {
		if had := int64(kept.to - kept.from); cmd.Count != 0 && cmd.Count != had {
			return Result{Err: ids.ErrKeyReused.Errorf("request key %q was first used with count %d, not %d: use a new key for a new request",
				cmd.Key, had, cmd.Count)}
		}
		return Result{Sequence: s, From: kept.from, To: kept.to}
	}

	count := cmd.Count
	if count == 0 {
		count = s.RangeSize
	}
	if err := t.checkGrant(&s, count, cmd.Seen); err != nil {
		return Result{Err: err}
	}
	if cmd.Key == "" {
		return t.take(s, ids.Position(count))
	}
	t.put(rangeKey(s.Name, cmd.Key), &grantedRange{from: s.Mark, to: s.Mark + ids.Position(count)})
	t.put(binary.BigEndian.AppendUint64(keyPrefix(tableKeyOrder, s.Name), uint64(s.Mark)), &keyAge{key: cmd.Key, uptime: t.meta.uptime})
	s.keys++
	t.meta.keys++
	t.dropKeys(&s, dropPerGrant)
	return t.take(s, ids.Position(count))
}

func (t *txn) gapless(name string) (Sequence, error) {
	s, err := t.sequence(name)
	if err == nil && s.Mode != ids.Gapless {
		err = ErrNoKeys(s.Name, s.Mode)
	}
	return s, err
}

func (t *txn) checkGrant(s *Sequence, count int64, seen ids.Position) error {
	if err := s.CheckCount(count); err != nil {
		return err
	}
	if s.Held {
		return ids.ErrConflict.Errorf("gapless sequence %q is held, because the cluster was recovered and may have forgotten its last IDs: "+
			"an admin must give the next ID from the books with `idraft sequence advance`", s.Name)
	}
	// A recovered cluster has no right to issue until it has stored a record of its own.
	if a := t.meta.Archive; !a.Holds(s) || a.On() && a.applied == 0 {
		return ids.ErrUnavailable.Errorf("sequence %q issues nothing until the archive has stored a record of it: see `idraft archive status`", s.Name)
	}
	if s.Mark < seen {
		return ErrBackwards(s.Name, s.Mark, seen)
	}
	// A sequence at its own limit drops a key for each that it adds, and so does not count
	// against the cluster's.
	if t.meta.keys >= t.limits.keys && s.keys < t.limits.keysPerSequence {
		return ids.ErrLimit.Errorf("the cluster keeps its limit of %d request keys: shorten the key retention of its busy gapless sequences", t.limits.keys)
	}
	return s.CheckRoom(s.Mark, count)
}

// ErrNoKeys is the refusal of a request key on a sequence that would not honour it.
func ErrNoKeys(name string, mode ids.Mode) error {
	return ids.ErrInvalid.Errorf("sequence %q is %v, and only gapless sequences keep request keys: leave the key out", name, mode)
}

// ErrBackwards is the refusal of a client that has seen more than the cluster has issued.
func ErrBackwards(name string, next, seen ids.Position) error {
	return ids.ErrBackwards.Errorf("the cluster has gone backwards: this client has seen %d values of sequence %q and the cluster only %d; "+
		"stop using the sequence and advance it past every ID in use", seen, name, next)
}

// dropKeys drops up to limit of the oldest keys of s. It stops at the first that is
// within the retention, unless s has more keys than a sequence may keep.
func (t *txn) dropKeys(s *Sequence, limit int) {
	var expired [][]byte
	prefix := keyPrefix(tableKeyOrder, s.Name)
	for key, stored := range t.scan(prefix, prefix) {
		var kept keyAge
		if limit == 0 || !t.decodeRecord(key, stored, &kept) ||
			s.keys <= t.limits.keysPerSequence && t.meta.uptime-kept.uptime <= s.KeyRetention {
			break
		}
		expired = append(expired, bytes.Clone(key), rangeKey(s.Name, kept.key))
		s.keys--
		t.meta.keys--
		limit--
	}
	for _, key := range expired {
		t.delete(key)
	}
}

// ExpireKeys drops a bounded number of a sequence's expired request keys.
type ExpireKeys struct{ Name string }

func (*ExpireKeys) opcode() opcode      { return opExpireKeys }
func (cmd *ExpireKeys) fields(c *codec) { text(c, &cmd.Name) }

func (cmd *ExpireKeys) apply(t *txn) Result {
	var s Sequence
	if !t.get(sequenceKey(cmd.Name), &s) {
		return Result{}
	}
	t.dropKeys(&s, dropPerExpiry)
	return t.save(s)
}

// Expired names up to limit sequences that have an expired key at that uptime,
// in order, from the given name on.
func (f *FSM) Expired(uptime time.Duration, from string, limit int) (names []string, err error) {
	err = f.view(func(t *txn) {
		cursor := t.bucket.Cursor()
		key, stored := cursor.Seek(keyPrefix(tableKeyOrder, from))
		for key != nil && key[0] == tableKeyOrder && len(names) < limit {
			name, _, _ := bytes.Cut(key[1:], []byte{0})
			var s Sequence
			var oldest keyAge
			if t.decodeRecord(key, stored, &oldest) && t.get(sequenceKey(string(name)), &s) && uptime-oldest.uptime > s.KeyRetention {
				names = append(names, s.Name)
			}
			key, stored = cursor.Seek(append(append([]byte{tableKeyOrder}, name...), 1))
		}
	})
	return names, err
}

// Lookup returns the range that a request key was given, or [ids.ErrNotFound].
func (f *FSM) Lookup(name, key string) (r ids.Range, err error) {
	fault := f.view(func(t *txn) {
		var s Sequence
		if s, err = t.gapless(name); err != nil {
			return
		}
		var kept grantedRange
		if !t.get(rangeKey(name, key), &kept) {
			err = ids.ErrNotFound.Errorf("sequence %q has no request key %q: it was never used, or is no longer kept", name, key)
			return
		}
		r = s.Range(kept.from, kept.to)
	})
	if fault != nil {
		return ids.Range{}, fault
	}
	return r, err
}
