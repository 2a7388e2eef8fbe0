package fsm

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idraft/idraft/ids"
)

// The buffer here has several chunks, and the sweep passes through the table many times.
func TestBufferedKeysMatchAMap(t *testing.T) {
	m, random := newMachine(t), rand.New(rand.NewPCG(1, 2))
	m.keysLimit = 4 * chunkRecords * bufferedOverhead
	want := make(map[string]string)
	for round := range 100 {
		m.check(m.update(func(tx *txn) {
			for range 100 {
				key := rangeKey("a", fmt.Sprint(random.IntN(2000)))
				if value, _ := tx.getRaw(key); string(value) != want[string(key)] {
					t.Fatalf("round %d: %q is %q, want %q", round, key, value, want[string(key)])
				}
				if record := (&grantedRange{to: ids.Position(round)}); random.IntN(3) > 0 {
					tx.put(key, record)
					want[string(key)] = string(encode(record))
				} else {
					tx.delete(key)
					delete(want, string(key))
				}
			}
		}))
		size := 0
		for _, r := range slices.Concat(m.keys.chunks...) {
			size += r.size()
		}
		if size != m.keys.bytes || size > m.keysLimit {
			t.Fatalf("round %d: the buffer takes %d bytes and counts %d, with a limit of %d", round, size, m.keys.bytes, m.keysLimit)
		}
	}

	var keys []string
	m.check(eachRecord(bytes.NewReader(m.save()), func(key, value []byte) error {
		if keys = append(keys, string(key)); string(value) != want[string(key)] {
			t.Errorf("the snapshot has %q under %q, want %q", value, key, want[string(key)])
		}
		return nil
	}))
	if sorted := slices.Sorted(maps.Keys(want)); !slices.Equal(keys, sorted) {
		t.Errorf("the snapshot has the keys %q, want %q", keys, sorted)
	}
}

func TestSnapshotAndRestoreKeepApartFromBufferedKeys(t *testing.T) {
	m := newMachine(t)
	m.keysLimit = keyBufferBytes
	m.commit(create("a", ids.Gapless), grant("a", "1"), grant("a", "3"), grant("a", "5"))
	want, open := m.save(), m.openSnapshot()
	m.commit(grant("a", "2"))
	if !bytes.Equal(m.persist(open), want) {
		t.Error("the open snapshot saw a later key")
	}
	m.check(m.restore(want))
	m.wantKept("a", "2", false)
	m.wantKept("a", "3", true)
}

// Between a sweep and its commit, a key is neither in the buffer nor in the file that readers see.
func TestReadersNeverMissAKeyOnItsWayToTheFile(t *testing.T) {
	m := newMachine(t)
	m.keysLimit = keyBufferBytes
	m.commit(create("a", ids.Gapless), grant("a", "k"))
	want := m.hash()
	var readers errgroup.Group
	m.check(m.update(func(tx *txn) {
		tx.fail(tx.keys.sweep(tx.bucket, 0))
		readers.Go(func() error {
			_, _, err := m.Lookup("a", "", "k")
			return err
		})
		readers.Go(func() error {
			got, err := m.Hash()
			if got != want {
				t.Error("a snapshot has missed the key")
			}
			return err
		})
		time.Sleep(20 * time.Millisecond) // only so that a reader which does not wait gets to read
	}))
	m.check(readers.Wait())
}

func TestRecordOfChangesHoldsBufferedKeys(t *testing.T) {
	a := newArchived(t, create("a", ids.Gapless), grant("a", "old"))
	a.keysLimit = 0
	a.store() // which takes the old key to the file
	a.keysLimit = keyBufferBytes
	a.uptime = 25 * time.Hour
	a.commit(grant("a", "new")) // which drops the old key
	entries := a.store()
	if old, listed := entries["ka\x00old"]; a.wasFull || !listed || old != "" || entries["ka\x00new"] == "" {
		t.Errorf("the record has %q, and full is %v", entries, a.wasFull)
	}
}
