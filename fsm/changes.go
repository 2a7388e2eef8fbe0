package fsm

import (
	"maps"
	"slices"
	"sync"
)

const (
	// maxChangeBytes bounds the memory for changed keys. Past it a full record is quicker to
	// write anyway, since it reads the state in order.
	maxChangeBytes = 32 << 20
	// changeOverhead is roughly what a map entry takes besides its key.
	changeOverhead = 48
)

// changes remembers which keys have been written or deleted lately, so that a record of the
// archive need hold only those. It is not replicated: a leader that does not know what has
// changed writes a full record.
type changes struct {
	mu sync.Mutex
	// indexes holds every key that a log entry after the index from has changed, with the index
	// of the last such entry.
	indexes map[string]uint64
	from    uint64
	bytes   int
}

func (c *changes) add(key []byte, index uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.indexes == nil {
		c.indexes = make(map[string]uint64)
	}
	before := len(c.indexes)
	c.indexes[string(key)] = index
	c.bytes += (len(c.indexes) - before) * (len(key) + changeOverhead)
	if c.bytes > maxChangeBytes {
		c.indexes, c.from, c.bytes = nil, index, 0
	}
}

// forget drops the changes up to and including a log index.
func (c *changes) forget(index uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.from = max(c.from, index)
	maps.DeleteFunc(c.indexes, func(key string, changed uint64) bool {
		if changed <= index {
			c.bytes -= len(key) + changeOverhead
		}
		return changed <= index
	})
}

// restart begins anew with a state that was loaded as of a log index.
func (c *changes) restart(index uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.indexes, c.from, c.bytes = nil, index, 0
}

// after returns the keys that have changed after a log index, if they are all known.
func (c *changes) after(index uint64) (keys []string, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if index < c.from {
		return nil, false
	}
	for key, changed := range c.indexes {
		if changed > index {
			keys = append(keys, key)
		}
	}
	return keys, true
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
	t, meta := txn{bucket: state.tx.Bucket(bucketName)}, new(Meta)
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
	keys = append(keys, string(metaKey))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		value, _ := t.getRaw([]byte(key))
		if t.err != nil {
			f.fail(t.err)
			return errStopped
		}
		if err := write([]byte(key), value); err != nil {
			return err
		}
	}
	return nil
}
