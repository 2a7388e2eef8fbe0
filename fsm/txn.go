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
	tableKey       = 'k' // name, 0, request key → keptRange
	tableKeyOrder  = 'o' // name, 0, position → keptKey
	tableWorker    = 'w' // name, 0, worker number → worker
	tableToken     = 't' // hash → Token
	tableTokenName = 'u' // name → tokenHash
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
	// Time is that of the last entry that had one.
	Time Millis
	// Guarded is set by a restore, until an admin lifts it.
	Guarded bool

	keys    int
	workers int
	tokens  int
	// restored is when the cluster was restored from a backup, or 0.
	restored Millis
	uptime   time.Duration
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

// txn is a transaction on typed records. The first storage fault is kept in
// err and voids everything done in the transaction, so commands need not check.
type txn struct {
	bucket *bbolt.Bucket
	limits limits
	meta   Meta
	// now is the time of the entry being applied.
	now Millis
	err error
}

func (t *txn) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// get reads a record into v and reports whether there is one.
func (t *txn) get(key []byte, v coded) bool {
	cursor := t.bucket.Cursor()
	next, sealed := cursor.Seek(key)
	if bytes.Equal(next, key) {
		return t.unpack(key, sealed, v)
	}
	// A damaged key hides its record, and a sequence made anew would start
	// over. Only sound neighbours prove that a record is missing.
	t.checkNeighbour(next, sealed)
	t.checkNeighbour(cursor.Prev())
	return false
}

func (t *txn) checkNeighbour(key, sealed []byte) {
	if key != nil {
		_, err := unseal(key, sealed)
		t.fail(err)
	}
}

func (t *txn) unpack(key, sealed []byte, v coded) bool {
	value, err := unseal(key, sealed)
	if err == nil {
		err = decode(value, v)
	}
	t.fail(err)
	return err == nil
}

func (t *txn) put(key []byte, v coded) { t.fail(t.bucket.Put(key, seal(key, encode(v)))) }

func (t *txn) delete(key []byte) { t.fail(t.bucket.Delete(key)) }

// scan yields the keys and sealed values that have the prefix, from start on.
// The caller must not write before the loop ends.
func (t *txn) scan(prefix, start []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, sealed []byte) bool) {
		cursor := t.bucket.Cursor()
		key, sealed := cursor.Seek(start)
		for key != nil && bytes.HasPrefix(key, prefix) && t.err == nil && yield(key, sealed) {
			key, sealed = cursor.Next()
		}
	}
}

// seal appends a checksum of key and value, since bbolt checks neither.
func seal(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

func unseal(key, sealed []byte) ([]byte, error) {
	n := len(sealed) - 4
	if n < 0 || binary.BigEndian.Uint32(sealed[n:]) != checksum(key, sealed[:n]) {
		return nil, fmt.Errorf("record %q has a bad checksum", key)
	}
	return sealed[:n], nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}
