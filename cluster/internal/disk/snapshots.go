package disk

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// openSnapshots opens Raft's file snapshot store, and removes unfinished snapshots.
func (d *Dir) openSnapshots() (err error) {
	// Only one snapshot is kept. An older one would be useless, since the log does not
	// reach back to it.
	if d.snapshots, err = raft.NewFileSnapshotStoreWithLogger(d.path, 1, hclog.NewNullLogger()); err != nil {
		return err
	}
	found, err := os.ReadDir(d.file(snapshotsDir))
	if err != nil {
		return err
	}
	for _, entry := range found {
		if strings.HasSuffix(entry.Name(), ".tmp") { // left by a crash
			err = errors.Join(err, os.RemoveAll(filepath.Join(d.file(snapshotsDir), entry.Name())))
		}
	}
	return errors.Join(err, d.lock.Sync())
}

// snapshotInfo is what the record keeps about the newest snapshot, so that its loss or
// damage is noticed. The log alone cannot show that an installed snapshot is gone.
type snapshotInfo struct {
	ID    string `json:"id"`
	Index uint64 `json:"index"`
	// Members is a checksum of the snapshot's configuration. Raft checksums only its
	// content.
	Members uint32 `json:"members"`
}

func membersChecksum(config raft.Configuration) (sum uint32) {
	for _, s := range config.Servers {
		sum = crc32.Update(sum, castagnoli, fmt.Appendf(nil, "%d %s %s\n", s.Suffrage, s.ID, s.Address))
	}
	return sum
}

// checkSnapshot verifies the newest snapshot against the record, and returns its last
// entry. A snapshot newer than the recorded one is accepted, since a crash may have come
// before it was recorded.
func (d *Dir) checkSnapshot() (Position, error) {
	recorded := d.current().Snapshot
	list, err := d.snapshots.List()
	switch {
	case err != nil || len(list) == 0 && recorded.Index == 0:
		return Position{}, err
	case len(list) == 0 || list[0].Index < recorded.Index:
		return Position{}, fmt.Errorf("snapshot %s is missing or unreadable", recorded.ID)
	}
	newest := list[0]
	if !strings.HasPrefix(newest.ID, fmt.Sprintf("%d-%d-", newest.Term, newest.Index)) {
		return Position{}, fmt.Errorf("snapshot %s disagrees with its own name", newest.ID)
	}
	if newest.ID == recorded.ID && membersChecksum(newest.Configuration) != recorded.Members {
		return Position{}, fmt.Errorf("the members in snapshot %s have a bad checksum", newest.ID)
	}
	return Position{Term: newest.Term, Index: newest.Index}, nil
}

// SnapshotEnd returns the last entry that the newest snapshot covers, or the zero Position.
func (d *Dir) SnapshotEnd() Position { return *d.snapshotEnd.Load() }

// Snapshots returns Raft's snapshot store.
func (d *Dir) Snapshots() raft.SnapshotStore { return snapshotStore{d} }

// snapshotStore wraps Raft's file snapshot store, so that a failed write or a damaged
// snapshot stops the node.
type snapshotStore struct{ *Dir }

func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) { return s.snapshots.List() }

func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.snapshots.Open(id)
	if err == nil {
		return meta, content, nil
	}
	// The error means damage only if this is still the newest snapshot. A newer one may
	// have replaced it since Raft listed it.
	if list, _ := s.List(); len(list) > 0 && list[0].ID == id {
		err = s.watchdog.fail(s.damaged(fmt.Errorf("snapshot %s: %w", id, err)))
	}
	return nil, nil, err
}

func (s snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, config raft.Configuration,
	configIndex uint64, trans raft.Transport,
) (raft.SnapshotSink, error) {
	sink := &watchedSink{dir: s.Dir, end: Position{Term: term, Index: index}, members: membersChecksum(config)}
	err := s.watchdog.write(func() (err error) {
		sink.SnapshotSink, err = s.snapshots.Create(version, index, term, config, configIndex, trans)
		return err
	})
	return sink, err
}

// syncStep is how much of a snapshot is written between two syncs. One sync of a whole snapshot would
// fill the disk's queue, and the log's syncs would wait behind it.
const syncStep = 4 << 20

// watchedSink writes one snapshot under the watchdog.
type watchedSink struct {
	raft.SnapshotSink
	dir     *Dir
	end     Position
	members uint32
	// unsynced counts the bytes that have been written since the last sync.
	unsynced int
}

func (s *watchedSink) Write(data []byte) (n int, err error) {
	err = s.dir.watchdog.write(func() (err error) {
		n, err = s.SnapshotSink.Write(data)
		return err
	})
	if s.unsynced += n; err == nil && s.unsynced >= syncStep {
		s.unsynced, err = 0, s.dir.watchdog.check(s.syncContent())
	}
	return n, err
}

// syncContent syncs what has been written so far. Raft's sink does not expose its file, so this
// opens it a second time.
func (s *watchedSink) syncContent() error {
	file, err := os.OpenFile(filepath.Join(s.dir.file(snapshotsDir), s.ID()+".tmp", "state.bin"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Close completes the snapshot, notes it in the record, and drops the log entries that it
// supersedes. The syncs of the snapshot have no time limit, since no commit waits for them.
func (s *watchedSink) Close() error {
	if err := s.dir.watchdog.check(s.SnapshotSink.Close()); err != nil {
		return err
	}
	isSuperseded := func() bool { return s.end.Index < s.dir.SnapshotEnd().Index }
	err := s.dir.update(func(r *record) {
		if !isSuperseded() {
			r.Snapshot = snapshotInfo{ID: s.ID(), Index: s.end.Index, Members: s.members}
			s.dir.snapshotEnd.Store(&s.end)
		}
	})
	if err == nil && !isSuperseded() {
		err = s.dir.dropSupersededEntries(s.end)
	}
	// This is asked last, since a later snapshot may have been stored during either write.
	if err == nil && isSuperseded() {
		return errSuperseded
	}
	return err
}

// errSuperseded is returned for a snapshot that finishes after a later one, which can
// happen when the node takes its own while it installs the leader's. The store has already
// deleted the older one, and Raft must not take it for its newest.
var errSuperseded = errors.New("a later snapshot has been stored meanwhile")

// WriteInitialSnapshot stores the state with which a restored cluster begins, as a
// snapshot at index 1 and term 1 in which self is the only member. The node must not
// belong to a cluster yet.
func (d *Dir) WriteInitialSnapshot(self raft.Server, write func(io.Writer) error) error {
	// Create needs a transport only to encode a deprecated list of peers, so any will do.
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

// RemoveInitialSnapshot removes whatever an interrupted restore has left behind. The node
// must not belong to a cluster yet.
func (d *Dir) RemoveInitialSnapshot() error {
	snapshots, err := os.ReadDir(d.file(snapshotsDir))
	if err != nil || len(snapshots) == 0 {
		return err
	}
	if err := d.update(func(r *record) { r.Snapshot = snapshotInfo{} }); err != nil {
		return err
	}
	d.snapshotEnd.Store(new(Position))
	for _, snapshot := range snapshots {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.file(snapshotsDir), snapshot.Name())))
	}
	dir, openErr := os.Open(d.file(snapshotsDir))
	if openErr != nil {
		return errors.Join(err, openErr)
	}
	return errors.Join(err, dir.Sync(), dir.Close())
}
