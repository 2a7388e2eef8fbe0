package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/idraft/idraft/snapshot"
)

// restoreBatch is how many records Restore holds in memory at once. bbolt keeps them all in one
// node until the commit, so a larger batch is slower.
const restoreBatch = 2000

// stateSnapshot is a read transaction and a copy of the key buffer, which hold the state as of one
// log index.
type stateSnapshot struct {
	fsm  *FSM
	tx   *bbolt.Tx
	keys *keyBuffer
	done func()
}

// Snapshot implements [raft.FSM].
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) {
	f.backlog.Store(0)
	return f.beginSnapshot()
}

// Backlog returns the bytes of the log entries applied since the last snapshot.
func (f *FSM) Backlog() int64 { return f.backlog.Load() }

func (f *FSM) beginSnapshot() (*stateSnapshot, error) {
	f.keysMu.RLock()
	defer f.keysMu.RUnlock()
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.failed.Load() {
		return nil, errStopped
	}
	tx, err := f.db.Begin(false)
	if err != nil {
		return nil, err
	}
	f.snapshots.Add(1)
	return &stateSnapshot{fsm: f, tx: tx, keys: f.keys.clone(), done: sync.OnceFunc(f.snapshots.Done)}, nil
}

func (s *stateSnapshot) Persist(sink raft.SnapshotSink) error { return s.writeTo(sink, nil) }

func (s *stateSnapshot) Release() {
	_ = s.tx.Rollback()
	s.done()
}

func (s *stateSnapshot) writeTo(out io.Writer, label *Backup) error {
	w := snapshot.NewWriter(out)
	if label != nil {
		if err := label.writeLabel(w); err != nil {
			return err
		}
	}
	if err := s.each(w.Write); err != nil {
		return err
	}
	return w.Close()
}

// each visits every record, in the order of the keys.
func (s *stateSnapshot) each(visit func(key, value []byte) error) error {
	for key, stored := range s.keys.over(s.tx.Bucket(bucketName)) {
		value, err := verifyChecksum(key, stored)
		if err != nil {
			s.fsm.fail(err)
			return err
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// Hash digests the whole state, the index of the last entry applied included.
func (f *FSM) Hash() (string, error) {
	state, err := f.beginSnapshot()
	if err != nil {
		return "", err
	}
	defer state.Release()
	digest := sha256.New()
	if err := state.writeTo(digest, nil); err != nil {
		return "", err
	}
	return hex.EncodeToString(digest.Sum(nil)[:16]), nil
}

// Restore implements [raft.FSM]. A snapshot that cannot be loaded stops the node,
// since Raft has already stored it and would meet it again at every start.
func (f *FSM) Restore(in io.ReadCloser) error {
	err := f.restore(in)
	if err != nil {
		f.fail(err)
	}
	return err
}

func (f *FSM) restore(in io.Reader) error {
	scratch := f.path + ".new"
	db, err := createFile(scratch)
	if err != nil {
		return err
	}
	meta, err := load(db, in)
	if err == nil {
		err = os.Rename(scratch, f.path)
	}
	if err != nil {
		return errors.Join(err, db.Close(), os.Remove(scratch))
	}

	f.keysMu.Lock()
	defer f.keysMu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	old, snapshots := f.db, f.snapshots
	f.db, f.snapshots, f.keys = db, new(sync.WaitGroup), keyBuffer{}
	f.meta.Store(&meta)
	f.changes.restart(meta.Index)
	// Close the old file in the background, or this would deadlock: closing waits for
	// a snapshot in progress, which may wait for Raft's main loop, which waits for us.
	f.closing.Go(func() { _ = closeAfter(snapshots, old) })
	return nil
}

func load(db *bbolt.DB, in io.Reader) (meta Meta, err error) {
	r, err := snapshot.NewReader(in)
	// values holds those of one transaction, with their checksums, since bbolt does not copy them.
	var values []byte
	for done := false; err == nil && !done; {
		err = db.Update(func(tx *bbolt.Tx) error {
			bucket := tx.Bucket(bucketName)
			bucket.FillPercent = 0.9 // records arrive in order
			values = values[:0]
			for range restoreBatch {
				key, value, err := r.Next()
				if errors.Is(err, io.EOF) {
					done = true
					return nil
				}
				if err == nil && bytes.Equal(key, metaKey) {
					err = decode(value, &meta)
				}
				if err == nil {
					start := len(values)
					values = binary.BigEndian.AppendUint32(append(values, value...), checksum(key, value))
					err = bucket.Put(key, values[start:])
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return meta, err
}
