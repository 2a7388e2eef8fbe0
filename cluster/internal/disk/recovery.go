package disk

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
)

// Seed gives a node that is not enlisted the state with which a restored cluster
// begins, as a snapshot in which it is the only member.
func (d *Dir) Seed(self raft.Server, write func(io.Writer) error) error {
	// The transport only encodes the deprecated list of peers.
	_, encoder := raft.NewInmemTransport("")
	sink, err := d.Snapshots().Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{Servers: []raft.Server{self}}, 1, encoder)
	if err != nil {
		return err
	}
	if err := write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := sink.Close(); err != nil {
		return err
	}
	return d.update(func(r *record) { r.Term = 1 })
}

// Unseed removes what a restore that was cut off has left on a node that is not enlisted.
func (d *Dir) Unseed() error {
	seeds, err := os.ReadDir(d.file(snapshotsDir))
	if err != nil || len(seeds) == 0 {
		return err
	}
	if err := d.update(func(r *record) { r.Snapshot = receipt{} }); err != nil {
		return err
	}
	d.snapshotEnd.Store(new(Position))
	for _, seed := range seeds {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.file(snapshotsDir), seed.Name())))
	}
	dir, openErr := os.Open(d.file(snapshotsDir))
	if openErr != nil {
		return errors.Join(err, openErr)
	}
	return errors.Join(err, dir.Sync(), dir.Close())
}

// OpenStopped opens an existing data directory to read it.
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

// Replay gives restore the snapshot, if there is one, and apply the log entries after it.
func (d *Dir) Replay(restore func(io.ReadCloser) error, apply func(iter.Seq[*raft.Log])) error {
	list, err := d.snapshots.List()
	if err != nil {
		return err
	}
	var index uint64
	if len(list) > 0 {
		_, content, err := d.Snapshots().Open(list[0].ID)
		if err != nil {
			return err
		}
		if err := errors.Join(restore(content), content.Close()); err != nil {
			return err
		}
		index = list[0].Index
	}
	last, err := d.entries.LastIndex()
	apply(func(yield func(*raft.Log) bool) {
		for ; err == nil && index < last; index++ {
			log := new(raft.Log)
			if err = d.readEntry(index+1, log); err == nil && !yield(log) {
				return
			}
		}
	})
	return err
}
