package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// MaxTokens is the most tokens that a cluster holds. It is one of the limits.
const MaxTokens = 10_000

// MaxSeries is the most series that a cluster holds. It is one of the limits.
const MaxSeries = 10_000_000

// limits bound the number of records. Results depend on them, so changing one takes
// a new command version.
type limits struct {
	sequences          int
	keysPerSequence    int
	keys               int
	workersPerSequence int
	workers            int
	tokens             int
	series             int
	ledgerBytes        int64
}

// FSM holds the state. It implements [raft.BatchingFSM], and may be read from
// any goroutine.
type FSM struct {
	path   string
	limits limits
	onFail func(error)

	meta    atomic.Pointer[Meta]
	failed  atomic.Bool
	backlog atomic.Int64
	changes changes

	// mu guards db and snapshots, which Restore and Close replace.
	mu sync.RWMutex
	db *bbolt.DB
	// snapshots counts the snapshots that are reading db.
	snapshots *sync.WaitGroup
	// closing counts the replaced files that are still being closed.
	closing sync.WaitGroup

	// keysMu guards keys, and is held throughout a write to db. It is taken before mu.
	keysMu sync.RWMutex
	keys   keyBuffer
	// keysLimit is the size in bytes to which each write sweeps keys.
	keysLimit int
}

var _ raft.BatchingFSM = (*FSM)(nil)

var errStopped = ids.ErrUnavailable.Errorf("the node is stopping")

// New makes an empty state at path, replacing any file there. Raft ignores an
// FSM's errors, so the first fault goes to onFail, which must stop the node;
// from then on the FSM applies, answers and saves nothing.
func New(path string, onFail func(error)) (*FSM, error) {
	db, err := createFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; free space on the disk or repair it, then restart the node", err)
	}
	f := &FSM{
		path:      path,
		limits:    limits{sequences: 1_000_000, keysPerSequence: 1_000_000, keys: 10_000_000, workersPerSequence: 65_536, workers: 1_000_000, tokens: MaxTokens, series: MaxSeries, ledgerBytes: MaxLedgerBytes},
		onFail:    onFail,
		db:        db,
		snapshots: new(sync.WaitGroup),
		keysLimit: keyBufferBytes,
	}
	f.meta.Store(new(Meta))
	return f, nil
}

func createFile(path string) (*bbolt.DB, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		NoSync:         true,
		NoGrowSync:     true,
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
		// To grow its memory map, bbolt would wait for any snapshot in progress,
		// and commits with it. A large map costs address space only.
		InitialMmapSize: min(16<<30, math.MaxInt/8),
	})
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", path, err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket(bucketName)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Close releases the file.
func (f *FSM) Close() error {
	f.mu.Lock()
	f.failed.Store(true)
	db, snapshots := f.db, f.snapshots
	f.mu.Unlock()
	f.closing.Wait()
	return closeAfter(snapshots, db)
}

// closeAfter closes db once the snapshots that read it have ended. bbolt's Close would
// wait for them too, but on a mutex, which stops the virtual time of a simulation.
func closeAfter(snapshots *sync.WaitGroup, db *bbolt.DB) error {
	snapshots.Wait()
	return db.Close()
}

// Meta returns the cluster-wide part of the state, as of the last entry applied.
func (f *FSM) Meta() Meta { return *f.meta.Load() }

// Archive returns what the cluster knows of its archive, as of the last entry applied.
func (f *FSM) Archive() Archive { return f.meta.Load().Archive }

// Apply implements [raft.FSM].
func (f *FSM) Apply(log *raft.Log) any { return f.ApplyBatch([]*raft.Log{log})[0] }

// ApplyBatch applies logs in one transaction. The response to each is an
// [*Applied], or nil if the FSM has failed.
func (f *FSM) ApplyBatch(logs []*raft.Log) []any {
	responses := make([]any, len(logs))
	meta := f.Meta()
	err := f.update(func(t *txn) {
		for i, log := range logs {
			responses[i] = t.applyLog(log)
			f.backlog.Add(int64(len(log.Data)))
		}
		t.put(metaKey, &t.meta)
		meta = t.meta
	})
	if err != nil {
		clear(responses)
		return responses
	}
	f.meta.Store(&meta)
	return responses
}

func (t *txn) applyLog(log *raft.Log) *Applied {
	t.meta.Index = log.Index
	applied := &Applied{Term: Term(log.Term)}
	if log.Type != raft.LogCommand {
		return applied
	}
	var entry Entry
	if err := decode(log.Data, &entry); err != nil {
		t.fail(fmt.Errorf("log entry %d: %w", log.Index, err))
		return nil
	}
	t.meta.Version = max(t.meta.Version, entry.version())
	if entry.Term == 0 || entry.Term == applied.Term {
		t.entryTime, t.meta.Time = entry.Time, cmp.Or(entry.Time, t.meta.Time)
		t.meta.uptime = max(t.meta.uptime, entry.Uptime)
		applied.Results = make([]Result, len(entry.Commands))
		for i, cmd := range entry.Commands {
			if cmd.opcode() == opGrant {
				t.beginRun()
			} else {
				t.endRun()
			}
			applied.Results[i] = cmd.apply(t)
		}
		t.endRun()
	}
	applied.Uptime = t.meta.uptime
	return applied
}

// view reads any table but tableKey, and waits for no write.
func (f *FSM) view(read func(*txn)) error { return f.transact((*bbolt.DB).View, read) }

// viewKeys is view for all tables. It holds writes back, so read must be quick.
func (f *FSM) viewKeys(read func(*txn)) error {
	f.keysMu.RLock()
	defer f.keysMu.RUnlock()
	return f.view(func(t *txn) {
		t.keys = &f.keys
		read(t)
	})
}

// update runs write in a transaction that may change any table. A fault does not roll f.keys back,
// but stops the FSM before anyone can read them.
func (f *FSM) update(write func(*txn)) error {
	f.keysMu.Lock()
	defer f.keysMu.Unlock()
	return f.transact((*bbolt.DB).Update, func(t *txn) {
		t.keys = &f.keys
		write(t)
		t.fail(f.keys.sweep(t.bucket, f.keysLimit))
	})
}

// transact runs work in a bbolt transaction. A storage fault stops the node.
func (f *FSM) transact(run func(*bbolt.DB, func(*bbolt.Tx) error) error, work func(*txn)) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.failed.Load() {
		return errStopped
	}
	err := run(f.db, func(tx *bbolt.Tx) error {
		t := txn{bucket: tx.Bucket(bucketName), limits: f.limits, meta: f.Meta(), changes: &f.changes}
		work(&t)
		return t.err
	})
	if err != nil {
		f.fail(err)
		return errStopped
	}
	return nil
}

func (f *FSM) fail(err error) {
	if f.failed.Swap(true) {
		return
	}
	switch {
	case errors.Is(err, ErrUnknownCommand), errors.Is(err, snapshot.ErrNewer):
		f.onFail(fmt.Errorf("%w; upgrade this node to the release that the others run", err))
	case errors.Is(err, snapshot.ErrDamaged):
		f.onFail(fmt.Errorf("%w; move the data directory away, start the node empty and run `idraft member replace`", err))
	default:
		f.onFail(fmt.Errorf("state file %s: %w; check the disk and its free space, then restart the node, which rebuilds this file", f.path, err))
	}
}
