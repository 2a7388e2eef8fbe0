package fsm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"time"

	"go.etcd.io/bbolt"
)

// All records share one bucket. The first byte of a key names its table.
const (
	tableMeta      = 'm' // → Meta
	tableSequence  = 's' // name → Sequence
	tableKey       = 'k' // name, 0, request key or its digest → grantedRange
	tableKeyOrder  = 'o' // name, 0, position → keyAge
	tableWorker    = 'w' // name, 0, worker number → worker
	tableToken     = 't' // hash → Token
	tableTokenName = 'u' // name → tokenHash

	// These come with SharesFeature.
	tableOwnedOrder = 'p' // name, 0, owner, 0, position → keyAge
	tableKeyCount   = 'c' // owner, 0, name or nothing → keyCount

	// These come with SeriesFeature. Periods sort after sequences, and series after periods.
	tablePeriod    = 'v' // name, 0, period → Period
	tableSeries    = 'x' // name, 0, period, scope → seriesRecord
	tableResetting = 'r' // name → nothing, for each sequence that resets

	// These come with LedgerFeature.
	tableLedger       = 'l' // name, 0, serial → span; name, 0, serial, position → voidRecord
	tableLedgerNumber = 'n' // name, 0, scope, 0, period, layer, position → spanRef
)

var (
	bucketName = []byte("state")
	metaKey    = []byte{tableMeta}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Meta is the part of the state that belongs to no sequence.
type Meta struct {
	// Version is the highest command version applied. It is stored first, so
	// that a release which is too old can tell.
	Version Version
	// Index is that of the last log entry applied.
	Index uint64
	// Open is whether the cluster may serve.
	Open bool
	// Sequences counts sequences, deleted ones included.
	Sequences int
	// Time is the leader's clock in the last entry that carried it.
	Time Millis
	// Guarded is whether the restore guard is on; see checkRestoreGuard.
	Guarded bool
	Archive Archive
	// Anonymous is the shares of all callers without a token together.
	Anonymous Shares
	// Series counts the series of all sequences.
	Series int
	// LedgerBytes is about the size of all ledgers.
	LedgerBytes int64

	// keys, workers and tokens count those records, for the limits.
	keys    int
	workers int
	tokens  int
	// restored is when the cluster was restored from a backup, or 0.
	restored Millis
	// uptime is the highest [Entry.Uptime] so far.
	uptime time.Duration
}

func (m *Meta) fields(c *codec) {
	if number(c, &m.Version); m.Version > NewestVersion {
		c.fail(errNewer(m.Version))
	}
	number(c, &m.Index)
	flag(c, &m.Open)
	number(c, &m.Sequences)
	number(c, &m.keys)
	number(c, &m.workers)
	number(c, &m.uptime)
	number(c, &m.Time)
	flag(c, &m.Guarded)
	number(c, &m.tokens)
	number(c, &m.restored)
}

func (m *Meta) optionalFields(c *codec) {
	optional(c, ArchiveFeature, &m.Archive, archiveFields)
	optional(c, SharesFeature, &m.Anonymous, sharesFields)
	optional(c, SeriesFeature, &m.Series, number)
	optional(c, LedgerFeature, &m.LedgerBytes, number)
}

// txn is a transaction on typed records. The first storage fault is kept in
// err and rolls the whole transaction back, so commands need not check for one.
type txn struct {
	bucket *bbolt.Bucket
	// keys is nil in a transaction that may not touch tableKey.
	keys    *keyBuffer
	limits  limits
	meta    Meta
	changes *changes
	run     grantRun
	// These are reused from one record to the next, to spare the allocations.
	cursor         *bbolt.Cursor
	writer         codec
	sequenceRecord Sequence
	// entryTime is the leader's wall clock when it proposed the entry being applied. Leases
	// do not use it: their commands carry cluster time.
	entryTime Millis
	err       error
}

func (t *txn) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// get reads a record into v and reports whether there is one.
func (t *txn) get(key []byte, v coded) bool {
	if t.run.get(key, v) {
		return true
	}
	value, found := t.getRaw(key)
	if !found {
		return false
	}
	err := decode(value, v)
	t.fail(err)
	return err == nil
}

// getRaw returns the bytes of a record, which are valid until the transaction ends.
func (t *txn) getRaw(key []byte) (value []byte, found bool) {
	if stored, buffered := t.getBuffered(key); buffered {
		if len(stored) == 0 {
			return nil, false
		}
		return t.verify(key, stored)
	}
	if t.cursor == nil {
		t.cursor = t.bucket.Cursor()
	}
	next, stored := t.cursor.Seek(key)
	if bytes.Equal(next, key) {
		return t.verify(key, stored)
	}
	// A record with a damaged key would look missing, and a sequence that was then
	// created again would repeat its IDs. The damage is next to where the search
	// ended, so check the records on both sides before saying that there is none.
	t.checkNeighbour(next, stored)
	t.checkNeighbour(t.cursor.Prev())
	return nil, false
}

func (t *txn) getBuffered(key []byte) (stored []byte, buffered bool) {
	if key[0] != tableKey {
		return nil, false
	}
	return t.keys.get(key)
}

func (t *txn) verify(key, stored []byte) (value []byte, sound bool) {
	value, err := verifyChecksum(key, stored)
	t.fail(err)
	return value, err == nil
}

func (t *txn) checkNeighbour(key, stored []byte) {
	if key != nil {
		t.verify(key, stored)
	}
}

func (t *txn) decodeRecord(key, stored []byte, v coded) bool {
	value, err := verifyChecksum(key, stored)
	if err == nil {
		err = decode(value, v)
	}
	t.fail(err)
	return err == nil
}

// put stores a record. Its optional fields must be no newer than the log so far: a member
// of an older release applies that log too, and would store something else.
func (t *txn) put(key []byte, v coded) {
	if t.run.holds(key[0]) {
		t.run.put(key, v)
		return
	}
	c := &t.writer
	*c = codec{buf: c.buf[:0]}
	if c.value(v); c.newest.Since > t.meta.Version {
		t.fail(fmt.Errorf("broken invariant: record %q uses %q at command version %d", key, c.newest.Name, t.meta.Version))
	}
	t.noteChange(key)
	if c.buf = withChecksum(key, c.buf); key[0] == tableKey {
		t.keys.put(key, c.buf)
	} else {
		t.fail(t.bucket.Put(key, bytes.Clone(c.buf)))
	}
}

func (t *txn) delete(key []byte) {
	t.noteChange(key)
	delete(t.run.records, string(key))
	if key[0] == tableKey {
		t.keys.put(key, nil)
	} else {
		t.fail(t.bucket.Delete(key))
	}
}

func (t *txn) noteChange(key []byte) {
	if t.meta.Archive.On() {
		t.changes.add(key, t.meta.Index)
	}
}

// scan yields the keys and checksummed values that have the prefix, from start on.
// The caller must not write before the loop ends. It does not serve tableKey, part of which is
// in the [keyBuffer].
func (t *txn) scan(prefix, start []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, stored []byte) bool) {
		cursor := t.bucket.Cursor()
		key, stored := cursor.Seek(start)
		for key != nil && bytes.HasPrefix(key, prefix) && t.err == nil && yield(key, stored) {
			key, stored = cursor.Next()
		}
	}
}

// withChecksum appends a checksum of key and value, since bbolt checks neither.
func withChecksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

func verifyChecksum(key, stored []byte) ([]byte, error) {
	n := len(stored) - 4
	if n < 0 || binary.BigEndian.Uint32(stored[n:]) != checksum(key, stored[:n]) {
		return nil, fmt.Errorf("record %q has a bad checksum", key)
	}
	return stored[:n], nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}
