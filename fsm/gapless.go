package fsm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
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
type grantedRange struct {
	from, to ids.Position
	period   ids.Date
	ledger   keyInLedger
}

func (r *grantedRange) fields(c *codec) {
	number(c, &r.from)
	number(c, &r.to)
}

func (r *grantedRange) optionalFields(c *codec) {
	optional(c, SeriesFeature, &r.period, number)
	optional(c, LedgerFeature, &r.ledger, keyInLedgerFields)
}

// keyAge records when a request key was first used. It is stored under the
// [Sequence.serial] of its grant, so a scan meets the oldest keys first.
type keyAge struct {
	// key is in its stored form; see [txn.findKey].
	key    string
	uptime time.Duration
}

func (k *keyAge) fields(c *codec) {
	text(c, &k.key)
	number(c, &k.uptime)
}

func (k *keyAge) expired(s *Sequence, uptime time.Duration) bool {
	return uptime-k.uptime > s.KeyRetention
}

// keyPrefix ends the name with a zero byte, which no name contains.
func keyPrefix(table byte, name string) []byte {
	return append(append(append(make([]byte, 0, len(name)+64), table), name...), 0)
}

func rangeKey(name, key string) []byte { return append(keyPrefix(tableKey, name), key...) }

// scopedKey returns a request key as it is stored whole. It belongs to its scope and to no period,
// so that a retry after midnight finds it. Neither a scope nor a key contains a zero byte.
func scopedKey(scope, key string) string {
	if scope == "" {
		return key
	}
	return scope + "\x00" + key
}

// Grant gives a range of a gapless sequence to a request key, or finds the one
// that the key already has.
type Grant struct {
	Name string
	// Series is the series for a new key. A kept key keeps its period, even a closed one.
	Series ids.Series
	// Key is empty only under [FSM.ReplayUncommitted], and is then not kept. A ledger records
	// the numbers all the same.
	Key string
	// Count 0 means the sequence's range size for a new key, and any count for a kept one.
	Count int64
	// Seen is the position just past the highest range that the client has received. If
	// the mark is below it, the cluster has lost history, and the grant is refused.
	Seen ids.Position
	// Owner is whose share a new key counts against.
	Owner Owner
	// Remark is zero unless the sequence keeps a ledger.
	Remark Remark
}

func (*Grant) opcode() opcode { return opGrant }

func (cmd *Grant) fields(c *codec) {
	text(c, &cmd.Name)
	text(c, &cmd.Key)
	number(c, &cmd.Count)
	number(c, &cmd.Seen)
}

func (cmd *Grant) optionalFields(c *codec) {
	optional(c, SharesFeature, &cmd.Owner, ownerFields)
	optional(c, SeriesFeature, &cmd.Series, seriesFields)
	optional(c, LedgerFeature, &cmd.Remark, remarkFields)
}

func (cmd *Grant) apply(t *txn) Result {
	s, err := t.gapless(cmd.Name)
	if err != nil {
		return Result{Err: err}
	}
	var kept grantedRange
	key, found := t.findKey(s.Name, cmd.Series.Scope, cmd.Key, &kept)
	if found {
		if kept.ledger.void {
			return Result{Err: errVoidKey(&s, cmd.Series.Scope, cmd.Key)}
		}
		if had := int64(kept.to - kept.from); cmd.Count != 0 && cmd.Count != had {
			return Result{Err: ids.ErrKeyReused.Errorf("request key %q was first used with count %d, not %d: use a new key for a new request",
				cmd.Key, had, cmd.Count)}
		}
		return Result{Sequence: s, Series: ids.Series{Scope: cmd.Series.Scope, Period: kept.period}, From: kept.from, To: kept.to}
	}

	count := cmd.Count
	if count == 0 {
		count = s.RangeSize
	}
	c, err := t.counter(s, cmd.Series)
	if err == nil {
		err = t.checkGrant(&c, count, cmd.Seen, cmd.Owner)
	}
	if err != nil {
		return Result{Err: err}
	}
	inLedger := keyInLedger{serial: t.recordGrant(&c, count, cmd.Key, cmd.Remark)}
	if cmd.Key == "" {
		return t.take(c, ids.Position(count))
	}
	t.put(rangeKey(s.Name, key), &grantedRange{from: c.mark, to: c.mark + ids.Position(count), period: c.id.Period, ledger: inLedger})
	t.put(binary.BigEndian.AppendUint64(queuePrefix(s.Name, cmd.Owner), s.serial()), &keyAge{key: key, uptime: t.meta.uptime})
	t.countKeys(&c.Sequence, cmd.Owner, 1)
	t.dropKeys(&c.Sequence, cmd.Owner, dropPerGrant)
	return t.take(c, ids.Position(count))
}

func (t *txn) gapless(name string) (Sequence, error) {
	s, err := t.sequence(name)
	if err == nil && s.Mode != ids.Gapless {
		err = ErrNoKeys(s.Name, s.Mode)
	}
	return s, err
}

func (t *txn) checkGrant(c *counter, count int64, seen ids.Position, owner Owner) error {
	s := &c.Sequence
	if err := s.CheckCount(count); err != nil {
		return err
	}
	if c.held() {
		return c.errHeld()
	}
	// A recovered cluster has no right to issue until it has stored a record of its own.
	if a := t.meta.Archive; !a.Holds(s) || a.On() && a.applied == 0 {
		return ids.ErrUnavailable.Errorf("sequence %q issues nothing until the archive has stored a record of it: see `idraft archive status`", s.Name)
	}
	if c.mark < seen {
		return ErrBackwards(s.Name, c.mark, seen)
	}
	if err := t.checkKeyRoom(s, owner); err != nil {
		return err
	}
	return cmp.Or(s.CheckSeriesRoom(c.id, c.mark, count), t.checkLedgerRoom(c, count))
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

// dropKeys drops up to limit of an owner's oldest keys in s, and returns how many. It stops at
// the first that is within the retention, unless the queue is longer than it may be.
func (t *txn) dropKeys(s *Sequence, owner Owner, limit int) (dropped int) {
	var ages, ranges [][]byte
	prefix, excess := queuePrefix(s.Name, owner), t.queueLength(s, owner)-t.limits.keysPerSequence
	if excess <= 0 && t.run.young[string(prefix)] {
		return 0
	}
	delete(t.run.young, string(prefix))
	for key, stored := range t.scan(prefix, prefix) {
		var kept keyAge
		if dropped == limit || !t.decodeRecord(key, stored, &kept) {
			break
		}
		if dropped >= excess && !kept.expired(s, t.meta.uptime) {
			t.run.noteYoung(prefix)
			break
		}
		ages, ranges = append(ages, bytes.Clone(key)), append(ranges, rangeKey(s.Name, kept.key))
		dropped++
	}
	for i := range ages {
		t.delete(ages[i])
		t.expireKey(s, ranges[i])
	}
	t.countKeys(s, owner, -dropped)
	return dropped
}

// ExpiryLimitFeature lets the leader drop expired keys in smaller steps than dropPerExpiry, which can
// hold up the callers of other sequences for tens of milliseconds.
var ExpiryLimitFeature = Feature{Name: "expiry limit", Since: 2}

// ExpireKeys drops a bounded number of a sequence's expired request keys.
type ExpireKeys struct {
	Name string
	// Limit, if it is above zero, lowers the bound.
	Limit int
}

func (*ExpireKeys) opcode() opcode      { return opExpireKeys }
func (cmd *ExpireKeys) fields(c *codec) { text(c, &cmd.Name) }

func (cmd *ExpireKeys) optionalFields(c *codec) { optional(c, ExpiryLimitFeature, &cmd.Limit, number) }

// bound returns the most keys that the command drops.
func (cmd *ExpireKeys) bound() int {
	if cmd.Limit > 0 {
		return min(cmd.Limit, dropPerExpiry)
	}
	return dropPerExpiry
}

func (cmd *ExpireKeys) apply(t *txn) Result {
	var s Sequence
	if !t.get(sequenceKey(cmd.Name), &s) {
		return Result{}
	}
	owners := []Owner{""}
	for head := range t.queueHeads(tableOwnedOrder, s.Name) {
		if head.sequence != s.Name || len(owners) > dropPerExpiry {
			break
		}
		if head.expired(&s, t.meta.uptime) {
			owners = append(owners, head.owner)
		}
	}
	left := cmd.bound()
	for _, owner := range owners {
		left -= t.dropKeys(&s, owner, left)
	}
	return t.save(s)
}

// Expired names up to limit sequences that have an expired key at that uptime,
// in order, from the given name on.
func (f *FSM) Expired(uptime time.Duration, from string, limit int) (names []string, err error) {
	err = f.view(func(t *txn) {
		for head := range t.allQueueHeads(from) {
			if len(names) == limit {
				break
			}
			var s Sequence
			if !slices.Contains(names, head.sequence) && t.get(sequenceKey(head.sequence), &s) && head.expired(&s, uptime) {
				names = append(names, s.Name)
			}
		}
	})
	return names, err
}

// Lookup returns the range that a request key of a scope was given and the period of that range,
// or [ids.ErrNotFound]. Like a [Grant], it refuses a key that has a void number.
func (f *FSM) Lookup(name, scope, key string) (r ids.Range, period ids.Date, err error) {
	fault := f.viewKeys(func(t *txn) {
		var s Sequence
		if s, err = t.gapless(name); err != nil {
			return
		}
		var kept grantedRange
		if _, found := t.findKey(name, scope, key, &kept); !found {
			err = ids.ErrNotFound.Errorf("%s has no request key %q: it was never used, or is no longer kept", s.SeriesName(ids.Series{Scope: scope}), key)
			return
		}
		if kept.ledger.void {
			err = errVoidKey(&s, scope, key)
			return
		}
		r, period = s.Range(kept.from, kept.to), kept.period
	})
	if fault != nil {
		return ids.Range{}, 0, fault
	}
	return r, period, err
}
