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

func (d *Dir) openSnapshots() (err error) {
	// One is enough: the log does not reach back to an older one.
	if d.snapshots, err = raft.NewFileSnapshotStoreWithLogger(d.path, 1, hclog.NewNullLogger()); err != nil {
		return err
	}
	found, err := os.ReadDir(d.file(snapshotsDir))
	if err != nil {
		return err
	}
	for _, entry := range found {
		if strings.HasSuffix(entry.Name(), ".tmp") { // a crash cut it off
			err = errors.Join(err, os.RemoveAll(filepath.Join(d.file(snapshotsDir), entry.Name())))
		}
	}
	return errors.Join(err, d.lock.Sync())
}

// receipt is what the record keeps of the newest snapshot. The log alone cannot
// show that an installed snapshot is gone, and Raft checksums a snapshot's
// content but not its list of members.
type receipt struct {
	ID      string `json:"id"`
	Index   uint64 `json:"index"`
	Members uint32 `json:"members"`
}

func membersChecksum(config raft.Configuration) (sum uint32) {
	for _, s := range config.Servers {
		sum = crc32.Update(sum, castagnoli, fmt.Appendf(nil, "%d %s %s\n", s.Suffrage, s.ID, s.Address))
	}
	return sum
}

// checkSnapshot compares the newest snapshot with its receipt, and returns its last entry.
func (d *Dir) checkSnapshot() (Position, error) {
	kept := d.current().Snapshot
	list, err := d.snapshots.List()
	switch {
	case err != nil || len(list) == 0 && kept.Index == 0:
		return Position{}, err
	case len(list) == 0 || list[0].Index < kept.Index:
		return Position{}, fmt.Errorf("snapshot %s is missing or unreadable", kept.ID)
	}
	newest := list[0]
	if !strings.HasPrefix(newest.ID, fmt.Sprintf("%d-%d-", newest.Term, newest.Index)) {
		return Position{}, fmt.Errorf("snapshot %s disagrees with its own name", newest.ID)
	}
	if newest.ID == kept.ID && membersChecksum(newest.Configuration) != kept.Members {
		return Position{}, fmt.Errorf("the members in snapshot %s have a bad checksum", newest.ID)
	}
	return Position{Term: newest.Term, Index: newest.Index}, nil
}

// SnapshotEnd returns the last entry that the newest snapshot covers, or the zero Position.
func (d *Dir) SnapshotEnd() Position { return *d.snapshotEnd.Load() }

// Snapshots returns Raft's snapshot store.
func (d *Dir) Snapshots() raft.SnapshotStore { return snapshotStore{d} }

type snapshotStore struct{ *Dir }

func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) { return s.snapshots.List() }

func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.snapshots.Open(id)
	if err == nil {
		return meta, content, nil
	}
	// A snapshot may be replaced while Raft is about to open it.
	if list, _ := s.List(); len(list) > 0 && list[0].ID == id {
		err = s.guard.fail(s.damaged(fmt.Errorf("snapshot %s: %w", id, err)))
	}
	return nil, nil, err
}

func (s snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, config raft.Configuration,
	configIndex uint64, trans raft.Transport,
) (raft.SnapshotSink, error) {
	sink := guardedSink{dir: s.Dir, end: Position{Term: term, Index: index}, members: membersChecksum(config)}
	err := s.guard.write(func() (err error) {
		sink.SnapshotSink, err = s.snapshots.Create(version, index, term, config, configIndex, trans)
		return err
	})
	return sink, err
}

type guardedSink struct {
	raft.SnapshotSink
	dir     *Dir
	end     Position
	members uint32
}

func (s guardedSink) Write(data []byte) (n int, err error) {
	err = s.dir.guard.write(func() (err error) {
		n, err = s.SnapshotSink.Write(data)
		return err
	})
	return n, err
}

// Close has no time limit, since it syncs a file of any size.
func (s guardedSink) Close() error {
	if err := s.dir.guard.check(s.SnapshotSink.Close()); err != nil {
		return err
	}
	overtaken := false
	err := s.dir.update(func(r *record) {
		if overtaken = s.end.Index < s.dir.SnapshotEnd().Index; !overtaken {
			r.Snapshot = receipt{ID: s.ID(), Index: s.end.Index, Members: s.members}
			s.dir.snapshotEnd.Store(&s.end)
		}
	})
	switch {
	case err != nil:
		return err
	case overtaken:
		return errOvertaken
	}
	return s.dir.dropOvertaken(s.end)
}

// errOvertaken keeps Raft from taking for its newest a snapshot that is already gone.
// The node's own and one from the leader may be written at the same time.
var errOvertaken = errors.New("a later snapshot has been stored meanwhile")
