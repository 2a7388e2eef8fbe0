// Package disk is a node's data directory: its identity, Raft's log, term and vote, and
// snapshots.
//
//	format       the directory's format version; written last, so it proves that a log was made
//	raft.db      identity, term, vote, log and evidence, each with a checksum
//	snapshots/   the newest snapshot
//	state.db     the FSM's file, rebuilt at every start
//
// Raft assumes that a disk never forgets, and a node that forgets an entry or a vote could
// let an ID be issued twice. Neither Raft nor bbolt checks for that, and Raft carries on
// after a failed write. So [Open] verifies the directory, later reads verify checksums,
// and writes run under a watchdog. On any fault the node is stopped through
// [Options.OnFail].
//
// log.go holds the log store, pending.go the append that a leader does not wait for, compact.go
// the deletion of old entries, record.go the identity and the stable store, snapshots.go the
// snapshot store, evidence.go what the watching of members stores and reads, bolt.go the check
// of raft.db's pages, and watchdog.go the watchdog.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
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
	tempPrefix   = "idraft-temp-"

	formatVersion = 1
	formatLine    = "idraft data directory, format %d\n"

	cachedEntries = 256
)

// ErrDamaged marks a directory whose content cannot be trusted.
var ErrDamaged = errors.New("damaged data directory")

var errInUse = errors.New("in use by another process")

// Options configures a Dir.
type Options struct {
	// OnFail is called once, when the disk has failed, stalled or proved damaged. It must
	// stop the node.
	OnFail func(error)
	// OnSync is told how long each synced write took.
	OnSync func(time.Duration)
	// Device is nil outside tests.
	Device Device

	readOnly bool
}

// Device lets a test simulate the disk under a Dir, which passes every write through it.
type Device interface {
	// Write runs write, and returns once it counts as synced. It may take any time. If it
	// returns an error, write may or may not have run, as after a power cut.
	Write(write func() error) error
	// Simulated reports whether the Device alone decides what a power cut loses, so
	// that the log need not really be synced.
	Simulated() bool
}

// Dir is an open, locked data directory.
type Dir struct {
	path     string
	lock     *os.File
	watchdog *watchdog

	bolt      *raftboltdb.BoltStore
	entries   raft.LogStore
	snapshots *raft.FileSnapshotStore
	// pending is nil unless the log ends with entries that are not yet synced.
	pending atomic.Pointer[pendingAppend]

	// updating serialises writes of the record. Readers load it atomically, and so never
	// wait for the disk.
	updating turn.Lock
	record   atomic.Pointer[record]
	// snapshotEnd is the last entry of the newest snapshot. It is ahead of record.Snapshot
	// if the node crashed after storing that snapshot and before recording it.
	snapshotEnd atomic.Pointer[Position]
}

// Lock creates the directory at path if need be, and keeps other processes out of it until
// the returned file is closed.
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

// Open verifies the directory that [Lock] returned, and takes over the lock. If the
// directory is empty, Open gives it a new identity.
func Open(lock *os.File, opts Options) (*Dir, error) {
	d := &Dir{path: lock.Name(), lock: lock, watchdog: newWatchdog(lock.Name(), opts), updating: turn.New()}
	if err := d.load(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// OpenStopped opens the data directory of a stopped node, for reading only.
func OpenStopped(path string) (*Dir, error) {
	if _, err := os.Stat(filepath.Join(path, formatFile)); err != nil {
		return nil, fmt.Errorf("%s is not a node's data directory: %w", path, err)
	}
	lock, err := Lock(path)
	if errors.Is(err, errInUse) {
		return nil, fmt.Errorf("data directory %s is %w: to back up a running cluster, give --endpoints in place of --data", path, errInUse)
	}
	if err != nil {
		return nil, err
	}
	return Open(lock, Options{OnFail: func(error) {}, OnSync: func(time.Duration) {}, readOnly: true})
}

// load opens and verifies everything in the directory, after creating it if it is new.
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
		err = d.checkLog(snapshot.Index)
	}
	switch {
	case err != nil:
		return d.damaged(err)
	case d.watchdog.opts.readOnly:
		return nil
	case formatted:
		// A crash may have interrupted the snapshot's install, or a resume.
		return errors.Join(d.dropSupersededEntries(snapshot), d.removeTempDirs())
	}
	return d.writeFormat()
}

// create makes a log file with a new identity in it, unless an interrupted first start has
// already done so. The file is renamed into place, so it never exists without an identity.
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
		NoSync:                  d.watchdog.opts.Device != nil && d.watchdog.opts.Device.Simulated(),
		BoltOptions: &bbolt.Options{
			ReadOnly: d.watchdog.opts.readOnly, Timeout: time.Second, FreelistType: bbolt.FreelistMapType,
			// A compaction frees thousands of pages, whose list every append would sort and
			// write. bbolt finds them again when it opens the file.
			NoFreelistSync: true,
		},
	})
	if err != nil {
		return fmt.Errorf("open %s: %w", d.file(name), err)
	}
	d.entries, err = raft.NewLogCache(cachedEntries, d.bolt)
	return err
}

// checkFormat reports whether the directory has been set up, and refuses one
// that a later release has written.
func (d *Dir) checkFormat() (bool, error) {
	line, err := os.ReadFile(d.file(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var version int
	if _, err := fmt.Sscanf(string(line), formatLine, &version); err != nil || version < 1 {
		return false, d.damaged(fmt.Errorf("the file %q is unreadable", formatFile))
	}
	if version > formatVersion {
		return false, fmt.Errorf("data directory %s has format %d and this release reads up to %d: run the release that wrote it, or a newer one",
			d.path, version, formatVersion)
	}
	return true, nil
}

// writeFormat writes the format file, which completes a new directory. From then on, a
// missing log counts as damage and is never created again.
func (d *Dir) writeFormat() error {
	const scratch = formatFile + ".new"
	file, err := os.OpenFile(d.file(scratch), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatLine, formatVersion)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return d.rename(scratch, formatFile)
}

// rename moves a synced file into place, and syncs the directory. It syncs the parent too,
// since the directory itself may be new.
func (d *Dir) rename(from, to string) error {
	if err := os.Rename(d.file(from), d.file(to)); err != nil {
		return err
	}
	if parent, err := os.Open(filepath.Dir(filepath.Clean(d.path))); err == nil {
		defer parent.Close()
		_ = parent.Sync() // if the parent cannot be synced, this node did not write to it
	}
	return d.lock.Sync()
}

func (d *Dir) file(name string) string { return filepath.Join(d.path, name) }

// StatePath returns where the FSM may keep its file.
func (d *Dir) StatePath() string { return d.file(stateFile) }

// TempDir makes a directory for files that are too large for memory. The next start removes
// it, if the caller has not.
func (d *Dir) TempDir() (string, error) { return os.MkdirTemp(d.path, tempPrefix) }

func (d *Dir) removeTempDirs() error {
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			err = errors.Join(err, os.RemoveAll(d.file(entry.Name())))
		}
	}
	return err
}

// damaged wraps cause in [ErrDamaged], with instructions for the operator.
func (d *Dir) damaged(cause error) error {
	return fmt.Errorf("%w %s: %w; move the directory away, start the node empty and run `idraft member replace`; never put an older copy in its place",
		ErrDamaged, d.path, cause)
}

// Close releases the directory. Raft must have stopped.
func (d *Dir) Close() error {
	_ = d.awaitPending() // OnFail has been told of any fault
	d.watchdog.close()
	var err error
	if d.bolt != nil {
		err = d.bolt.Close()
	}
	return errors.Join(err, d.lock.Close())
}
