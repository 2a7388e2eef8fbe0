package fsm

import (
	"bytes"
	"iter"
	"slices"
	"sort"

	"go.etcd.io/bbolt"
)

const (
	// keyBufferBytes is about the most memory that a keyBuffer takes.
	keyBufferBytes = 16 << 20
	// bufferedOverhead is about what a buffered record takes beyond its key and value.
	bufferedOverhead = 56
	// chunkRecords is the most records in one chunk of a keyBuffer.
	chunkRecords = 128
)

// keyBuffer holds the latest writes to tableKey in memory, in the order of their keys.
//
// Callers choose request keys, so writes to that table may fall anywhere, and bbolt rewrites a whole
// page for each. A full buffer instead sweeps through the table, again and again, and hands bbolt
// neighbouring records together. It is never saved, since the file is a cache too.
//
// Invariant: the table is the file's records with the buffer's laid over them. A reader must take
// both from the same moment, because records move from one to the other; see [FSM.viewKeys].
type keyBuffer struct {
	// chunks is one sorted list, cut into pieces so that an insertion moves few records. None is empty.
	chunks [][]bufferedRecord
	bytes  int
	// swept is the last key that the sweep has written.
	swept []byte
}

// bufferedRecord is a key and then its checksummed value. Its bytes never change.
type bufferedRecord struct {
	data      []byte
	keyLength int
}

func (r bufferedRecord) key() []byte { return r.data[:r.keyLength] }

// stored is empty if the record has been deleted.
func (r bufferedRecord) stored() []byte { return r.data[r.keyLength:] }

func (r bufferedRecord) size() int { return len(r.data) + bufferedOverhead }

// find returns where key is, or else where it belongs. The buffer must not be empty.
func (b *keyBuffer) find(key []byte) (chunk, at int, found bool) {
	chunk = sort.Search(len(b.chunks)-1, func(i int) bool {
		return bytes.Compare(b.chunks[i][len(b.chunks[i])-1].key(), key) >= 0
	})
	at, found = slices.BinarySearchFunc(b.chunks[chunk], key, func(r bufferedRecord, key []byte) int {
		return bytes.Compare(r.key(), key)
	})
	return chunk, at, found
}

// get returns what was last put under key, unless that has gone to the file.
func (b *keyBuffer) get(key []byte) (stored []byte, found bool) {
	if len(b.chunks) == 0 {
		return nil, false
	}
	chunk, at, found := b.find(key)
	if !found {
		return nil, false
	}
	return b.chunks[chunk][at].stored(), true
}

// put copies a record into the buffer. An empty value deletes the record.
func (b *keyBuffer) put(key, stored []byte) {
	record := bufferedRecord{data: slices.Concat(key, stored), keyLength: len(key)}
	b.bytes += record.size()
	if len(b.chunks) == 0 {
		b.chunks = [][]bufferedRecord{{record}}
		return
	}
	chunk, at, found := b.find(key)
	records := b.chunks[chunk]
	if found {
		b.bytes -= records[at].size()
		records[at] = record
		return
	}
	records = slices.Insert(records, at, record)
	if b.chunks[chunk] = records; len(records) == chunkRecords {
		const half = chunkRecords / 2
		b.chunks = slices.Replace(b.chunks, chunk, chunk+1, slices.Clone(records[:half]), slices.Clone(records[half:]))
	}
}

// sweep moves records to the file until the buffer takes at most limit bytes. It goes on after the
// key at which it last stopped, where records have had longest to gather.
func (b *keyBuffer) sweep(bucket *bbolt.Bucket, limit int) (err error) {
	for b.bytes > limit {
		chunk, at, _ := b.find(b.swept)
		records := b.chunks[chunk]
		if at == len(records) { // the end of the table
			b.swept = nil
			continue
		}
		for _, r := range records[at:] {
			if len(r.stored()) == 0 {
				err = bucket.Delete(r.key())
			} else {
				err = bucket.Put(r.key(), r.stored())
			}
			if err != nil {
				return err
			}
			b.bytes, b.swept = b.bytes-r.size(), r.key()
		}
		if at == 0 {
			b.chunks = slices.Delete(b.chunks, chunk, chunk+1)
		} else {
			b.chunks[chunk] = slices.Clone(records[:at])
		}
	}
	return nil
}

// clone returns a copy that later writes do not change.
func (b *keyBuffer) clone() *keyBuffer {
	c := *b
	c.chunks = make([][]bufferedRecord, len(b.chunks))
	for i, records := range b.chunks {
		c.chunks[i] = slices.Clone(records)
	}
	return &c
}

// over yields the keys and checksummed values of a whole bucket in order, with the buffer's laid
// over them.
func (b *keyBuffer) over(bucket *bbolt.Bucket) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, stored []byte) bool) {
		cursor := bucket.Cursor()
		key, stored := cursor.First()
		for _, records := range b.chunks {
			for _, r := range records {
				for ; key != nil && bytes.Compare(key, r.key()) <= 0; key, stored = cursor.Next() {
					if !bytes.Equal(key, r.key()) && !yield(key, stored) {
						return
					}
				}
				if len(r.stored()) > 0 && !yield(r.key(), r.stored()) {
					return
				}
			}
		}
		for key != nil && yield(key, stored) {
			key, stored = cursor.Next()
		}
	}
}
