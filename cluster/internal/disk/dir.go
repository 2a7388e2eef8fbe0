// Package disk is a node's data directory: its identity, Raft's log and votes,
// and snapshots. It checks all that it reads, and stops the node when it
// cannot trust the disk, because Raft would carry on.
//
//	format       the directory's format version; proof that a log was made
//	raft.db      identity, term, vote and log, each with a checksum
//	snapshots/   the newest snapshot
//	state.db     the FSM's cache, rebuilt at every start
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/idraft/idraft/internal/turn"
)

const (
	formatFile   = "format"
	logFile      = "raft.db"
	stateFile    = "state.db"
	snapshotsDir = "snapshots"

	cachedEntries = 256
)

// ErrDamaged marks a directory whose content cannot be trusted.
var ErrDamaged = errors.New("damaged data directory")

var errInUse = errors.New("in use by another process")

// Options says whom a Dir reports to.
type Options struct {
	// OnFail is told of a failed, stalled or damaged disk, and must stop the node.
	OnFail func(error)
	// OnSync is told how long each synced write took.
	OnSync func(time.Duration)
	// Device is nil outside tests.
	Device Device

	readOnly bool
}

// Device lets a test play the disk under a Dir, which hands it every write.
type Device interface {
	// Write returns once write has been run and counts as synced. It may take any
	// time. If it fails, write may have been run or not, as after a power cut.
	Write(write func() error) error
	// Simulated reports whether the Device alone decides what a power cut loses, so
	// that the log need not really be synced.
	Simulated() bool
}

// Dir is an open, locked data directory.
type Dir struct {
	path  string
	lock  *os.File
	guard *guard

	bolt      *raftboltdb.BoltStore
	entries   raft.LogStore
	snapshots *raft.FileSnapshotStore

	// updating orders the writes of record. Its readers never wait for the disk.
	updating turn.Lock
	record   atomic.Pointer[record]
	// snapshotEnd may be past the record's receipt, after a crash between the two writes.
	snapshotEnd atomic.Pointer[Position]
}

// Open checks the directory that [Lock] returned, and takes over the lock. If
// the directory is empty, Open gives it a new identity.
func Open(lock *os.File, opts Options) (*Dir, error) {
	d := &Dir{path: lock.Name(), lock: lock, guard: newGuard(lock.Name(), opts), updating: turn.New()}
	if err := d.load(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Lock makes the directory at path if need be, and keeps other processes out of
// it until the file returned is closed.
func Lock(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("data directory %s is %w: stop it, or give this node its own directory", path, errInUse)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

func (d *Dir) load() (err error) {
	// On a damaged page bbolt panics, or reads outside its file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = d.damaged(fmt.Errorf("%s is unreadable: %v", logFile, cause))
		}
	}()

	formatted, err := d.checkFormat()
	if err != nil {
		return err
	}
	if !formatted {
		if err := d.create(); err != nil {
			return err
		}
	}
	if err := checkBolt(d.file(logFile)); err != nil {
		return d.damaged(fmt.Errorf("%s: %w", logFile, err))
	}
	if err := d.openLog(logFile); err != nil {
		return err
	}
	if err := d.readRecord(); err != nil {
		return d.damaged(err)
	}
	if err := d.openSnapshots(); err != nil {
		return err
	}
	snapshot, err := d.checkSnapshot()
	if d.snapshotEnd.Store(&snapshot); err == nil {
		err = d.checkHistory(snapshot.Index)
	}
	switch {
	case err != nil:
		return d.damaged(err)
	case d.guard.opts.readOnly:
		return nil
	case formatted:
		return d.dropOvertaken(snapshot) // a crash may have cut its install off
	}
	return d.writeFormat()
}

// create makes a log with a new identity in it, unless a start that was cut off
// has done so. The log appears whole or not at all.
func (d *Dir) create() error {
	if _, err := os.Stat(d.file(logFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if snapshots, _ := os.ReadDir(d.file(snapshotsDir)); len(snapshots) > 0 {
		return d.damaged(fmt.Errorf("it has snapshots but no %s", logFile))
	}
	const scratch = logFile + ".new"
	if err := os.RemoveAll(d.file(scratch)); err != nil {
		return err
	}
	if err := d.openLog(scratch); err != nil {
		return err
	}
	if err := errors.Join(d.writeRecord(newRecord()), d.bolt.Close()); err != nil {
		return err
	}
	return d.rename(scratch, logFile)
}

func (d *Dir) openLog(name string) (err error) {
	d.bolt, err = raftboltdb.New(raftboltdb.Options{
		Path:                    d.file(name),
		MsgpackUseNewTimeFormat: true,
		NoSync:                  d.guard.opts.Device != nil && d.guard.opts.Device.Simulated(),
		BoltOptions:             &bbolt.Options{ReadOnly: d.guard.opts.readOnly, Timeout: time.Second, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return fmt.Errorf("open %s: %w", d.file(name), err)
	}
	d.entries, err = raft.NewLogCache(cachedEntries, d.bolt)
	return err
}

// rename moves a synced file into place durably, in a directory that may be new.
func (d *Dir) rename(from, to string) error {
	if err := os.Rename(d.file(from), d.file(to)); err != nil {
		return err
	}
	if parent, err := os.Open(filepath.Dir(filepath.Clean(d.path))); err == nil {
		defer parent.Close()
		_ = parent.Sync() // a parent that refuses was not written by this node
	}
	return d.lock.Sync()
}

func (d *Dir) file(name string) string { return filepath.Join(d.path, name) }

// StatePath returns where the FSM may keep its file.
func (d *Dir) StatePath() string { return d.file(stateFile) }

func (d *Dir) damaged(cause error) error {
	return fmt.Errorf("%w %s: %w; move the directory away, start the node empty and run `idraft member replace`; never put an older copy in its place",
		ErrDamaged, d.path, cause)
}

// Close releases the directory. Raft must have stopped.
func (d *Dir) Close() error {
	d.guard.close()
	var err error
	if d.bolt != nil {
		err = d.bolt.Close()
	}
	return errors.Join(err, d.lock.Close())
}
