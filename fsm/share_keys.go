package fsm

import (
	"bytes"
	"iter"

	"github.com/idraft/idraft/ids"
)

// Each owner's request keys in a sequence form a queue of their own, oldest first, to which the
// limit for a sequence applies. So a new key can push out only a key of the same owner. The keys
// without an owner are the first release's one queue, which [Sequence] counts.
//
// The ranges are still found by sequence and key alone, so a retry may come with another token.

// keyCount is the record that counts an owner's keys, in one sequence or in all.
type keyCount int

func (n *keyCount) fields(c *codec) { number(c, n) }

// allSequences stands in place of a name for an owner's count in the whole cluster.
const allSequences = ""

func keyCountKey(owner Owner, name string) []byte {
	return append(keyPrefix(tableKeyCount, string(owner)), name...)
}

func (t *txn) ownedKeys(owner Owner, name string) int {
	var n keyCount
	t.get(keyCountKey(owner, name), &n)
	return int(n)
}

// queuePrefix begins the keys of the records in an owner's queue. A position ends them.
func queuePrefix(name string, owner Owner) []byte {
	if owner == "" {
		return keyPrefix(tableKeyOrder, name)
	}
	return append(append(keyPrefix(tableOwnedOrder, name), owner...), 0)
}

func (t *txn) queueLength(s *Sequence, owner Owner) int {
	if owner == "" {
		return s.keys
	}
	return t.ownedKeys(owner, s.Name)
}

// countKeys notes that an owner's queue has grown or shrunk. The caller saves s.
func (t *txn) countKeys(s *Sequence, owner Owner, change int) {
	t.meta.keys += change
	if owner == "" || change == 0 {
		s.keys += change
		return
	}
	for _, name := range []string{s.Name, allSequences} {
		if n := keyCount(t.ownedKeys(owner, name) + change); n == 0 {
			t.delete(keyCountKey(owner, name))
		} else {
			t.put(keyCountKey(owner, name), &n)
		}
	}
}

// queueHead is the oldest key of a queue.
type queueHead struct {
	sequence string
	owner    Owner
	keyAge
}

// queueHeads yields the head of each queue in one of the two tables that hold queues, in order,
// from the sequence of that name on.
func (t *txn) queueHeads(table byte, from string) iter.Seq[queueHead] {
	return func(yield func(queueHead) bool) {
		cursor := t.bucket.Cursor()
		for key, stored := cursor.Seek(keyPrefix(table, from)); key != nil && key[0] == table; {
			var head queueHead
			if !t.decodeRecord(key, stored, &head.keyAge) {
				return
			}
			name, rest, _ := bytes.Cut(key[1:], []byte{0})
			if head.sequence = string(name); table == tableOwnedOrder {
				owner, _, _ := bytes.Cut(rest, []byte{0})
				head.owner = Owner(owner)
			}
			if !yield(head) {
				return
			}
			past := queuePrefix(head.sequence, head.owner)
			past[len(past)-1]++
			key, stored = cursor.Seek(past)
		}
	}
}

// allQueueHeads is queueHeads for both tables together, in the order of their sequences.
func (t *txn) allQueueHeads(from string) iter.Seq[queueHead] {
	return func(yield func(queueHead) bool) {
		nextOwned, stop := iter.Pull(t.queueHeads(tableOwnedOrder, from))
		defer stop()
		owned, more := nextOwned()
		for head := range t.queueHeads(tableKeyOrder, from) {
			for ; more && owned.sequence < head.sequence; owned, more = nextOwned() {
				if !yield(owned) {
					return
				}
			}
			if !yield(head) {
				return
			}
		}
		for more && yield(owned) {
			owned, more = nextOwned()
		}
	}
}

// checkKeyRoom refuses a new key for which the owner's share or the cluster has no room.
func (t *txn) checkKeyRoom(s *Sequence, owner Owner) error {
	// A full queue drops a key for each that it adds, and so needs no more room.
	grows := t.queueLength(s, owner) < t.limits.keysPerSequence
	if grows && t.meta.keys >= t.limits.keys {
		return ids.ErrLimit.Errorf("the cluster keeps its limit of %d request keys: shorten the key retention of its busy gapless sequences", t.limits.keys)
	}
	if owner == "" {
		return nil
	}
	token, found := t.tokenOf(owner)
	if !found {
		return errRevoked
	}
	share, held := token.Shares.Keys, int64(t.ownedKeys(owner, allSequences))
	allowed := share.allowed(int64(t.limits.keys-t.meta.keys)+held, token.Role == RoleAdmin)
	if grows && held >= allowed || share.Set && held > allowed {
		return errShare(&token, share, allowed, "request keys", "wait until some expire, shorten the key retention", "--max-keys")
	}
	return nil
}

// KeysRunShort reports whether the cluster keeps so many request keys that one token's could soon
// push out another's. The margin is for the grants that wait to be applied.
func (f *FSM) KeysRunShort() bool { return f.meta.Load().keys >= f.limits.keysPerSequence/4*3 }
