package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/idraft/idraft/snapshot"
)

// restoreBatch is how many records Restore holds in memory at once.
const restoreBatch = 10_000

// stateSnapshot is a read transaction, which holds the state as of one log index.
type stateSnapshot struct {
	fsm  *FSM
	tx   *bbolt.Tx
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
	return &stateSnapshot{fsm: f, tx: tx, done: sync.OnceFunc(f.snapshots.Done)}, nil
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
	return s.tx.Bucket(bucketName).ForEach(func(key, stored []byte) error {
		value, err := verifyChecksum(key, stored)
		if err != nil {
			s.fsm.fail(err)
			return err
		}
		return visit(key, value)
	})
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

	f.mu.Lock()
	defer f.mu.Unlock()
	old, snapshots := f.db, f.snapshots
	f.db, f.snapshots = db, new(sync.WaitGroup)
	f.meta.Store(&meta)
	f.changes.restart(meta.Index)
	// Close the old file in the background, or this would deadlock: closing waits for
	// a snapshot in progress, which may wait for Raft's main loop, which waits for us.
	f.closing.Go(func() { _ = closeAfter(snapshots, old) })
	return nil
}

func load(db *bbolt.DB, in io.Reader) (meta Meta, err error) {
	r, err := snapshot.NewReader(in)
	for done := false; err == nil && !done; {
		err = db.Update(func(tx *bbolt.Tx) error {
			bucket := tx.Bucket(bucketName)
			bucket.FillPercent = 0.9 // records arrive in order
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
					err = bucket.Put(key, withChecksum(key, slices.Clip(value)))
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
