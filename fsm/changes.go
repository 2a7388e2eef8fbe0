package fsm

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"sync"

	"go.etcd.io/bbolt"
)

// maxChangeBytes bounds the memory for changed keys. Past it a full record is quicker to write
// anyway, since it reads the state in order.
const maxChangeBytes = 16 << 20

// changes remembers which keys have been written or deleted lately, so that a record of the
// archive need hold only those. It is not replicated: a leader that does not know what has
// changed writes a full record.
type changes struct {
	mu sync.Mutex
	// log holds every change that a log entry after the index from has made: the entry's index
	// and the key's length as uvarints, and the key. Each gapless grant adds to it on every member,
	// so it is only appended to, and may hold a key many times.
	log  []byte
	from uint64
}

// overflowed is changes.from between an overflow and the next plan, whose record must be full.
const overflowed = math.MaxUint64

func (c *changes) add(key []byte, index uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if index <= c.from {
		return
	}
	c.log = append(binary.AppendUvarint(binary.AppendUvarint(c.log, index), uint64(len(key))), key...)
	if len(c.log) > maxChangeBytes {
		c.log, c.from = nil, overflowed
	}
}

// change is one change in the log, and rest is the log from that change on.
type change struct {
	index     uint64
	key, rest []byte
}

// changesIn yields the changes of a log in order.
func changesIn(log []byte) iter.Seq[change] {
	return func(yield func(change) bool) {
		for rest := log; len(rest) > 0; {
			index, n := binary.Uvarint(rest)
			size, m := binary.Uvarint(rest[n:])
			end := n + m + int(size)
			if !yield(change{index: index, key: rest[n+m : end], rest: rest}) {
				return
			}
			rest = rest[end:]
		}
	}
}

// planned begins again after an overflow, at the log index of a plan.
func (c *changes) planned(index uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.from == overflowed {
		c.from = index
	}
}

// forget drops the changes up to and including a log index.
func (c *changes) forget(index uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := make([]byte, 0, len(c.log)) // the next interval is likely to be as busy
	for change := range changesIn(c.log) {
		if change.index > index {
			kept = append(kept, change.rest...)
			break
		}
	}
	c.log, c.from = kept, max(c.from, index)
}

// restart begins anew with a state that was loaded as of a log index.
func (c *changes) restart(index uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log, c.from = nil, index
}

// after returns the keys that have changed after a log index, if they are all known. They stay
// valid, since no byte of the log is ever overwritten.
func (c *changes) after(index uint64) (keys [][]byte, known bool) {
	c.mu.Lock()
	log, from := c.log, c.from
	c.mu.Unlock() // every write to the state needs the lock, and the log may be long
	for change := range changesIn(log) {
		if change.index > index {
			keys = append(keys, change.key)
		}
	}
	return keys, index >= from
}

// Export reads the content of the archive's next record from one moment of the state. It
// calls begin with the archive as of that moment, and then write for each key in order.
//
// Unless full is set it tries to give only what has changed since the stored record was
// planned, with an empty value for a deleted key. begin is told which it does.
func (f *FSM) Export(full bool, begin func(a Archive, full bool) error, write func(key, value []byte) error) error {
	state, err := f.beginSnapshot()
	if err != nil {
		return err
	}
	defer state.Release()
	t, meta := txn{bucket: state.tx.Bucket(bucketName), keys: state.keys}, new(Meta)
	if t.get(metaKey, meta); t.err != nil {
		f.fail(t.err)
		return errStopped
	}
	// A key is noted before its transaction commits, so this finds all that the snapshot shows.
	keys, known := f.changes.after(meta.Archive.Stored.index)
	full = full || !known || meta.Archive.Base == 0
	if err := begin(meta.Archive, full); err != nil {
		return err
	}
	if full {
		return state.each(write)
	}
	keys = append(keys, metaKey)
	slices.SortFunc(keys, bytes.Compare)
	cursor := t.bucket.Cursor()
	for _, key := range slices.CompactFunc(keys, bytes.Equal) {
		value := t.getNear(cursor, key)
		if t.err != nil {
			f.fail(t.err)
			return errStopped
		}
		if err := write(key, value); err != nil {
			return err
		}
	}
	return nil
}

// getNear is getRaw for a key that is likely to follow the cursor's, as new request keys do.
func (t *txn) getNear(cursor *bbolt.Cursor, key []byte) (value []byte) {
	if _, buffered := t.getBuffered(key); buffered {
		value, _ = t.getRaw(key)
		return value
	}
	next, stored := cursor.Next()
	if !bytes.Equal(next, key) {
		next, stored = cursor.Seek(key)
	}
	if !bytes.Equal(next, key) {
		value, _ = t.getRaw(key) // which checks that no damage hides the key
		return value
	}
	value, _ = t.verify(key, stored)
	return value
}
