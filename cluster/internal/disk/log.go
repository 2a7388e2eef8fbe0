package disk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"

	"github.com/hashicorp/raft"
)

// Position identifies a log entry.
type Position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Compare orders the last entries of two logs as an election does.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Term, other.Term), cmp.Compare(p.Index, other.Index))
}

// Log returns Raft's log store.
func (d *Dir) Log() raft.LogStore { return logStore{d} }

// logStore is Raft's log store. It keeps a checksum in each entry's Extensions, because
// bbolt does not checksum its data pages. A failed write or a bad checksum stops the node,
// and the call does not return; see exitOnFault.
//
// Invariant: there is no gap between the first entry and the last. See
// dropSupersededEntries.
type logStore struct{ *Dir }

func (s logStore) FirstIndex() (uint64, error) { return s.entries.FirstIndex() }

func (s logStore) LastIndex() (uint64, error) { return s.lastIndex() }

func (s logStore) GetLog(index uint64, log *raft.Log) error {
	err := s.readEntry(index, log)
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		exitOnFault(s.watchdog.fail(s.damaged(err)))
	}
	return err
}

func (s logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s logStore) StoreLogs(logs []*raft.Log) error {
	exitOnFault(s.appendEntries(logs))
	return nil
}

func (s logStore) DeleteRange(first, last uint64) error {
	exitOnFault(s.awaitPending())
	exitOnFault(s.deleteEntries(first, last))
	return nil
}

// readEntry reads an entry, and verifies and removes its checksum.
func (d *Dir) readEntry(index uint64, log *raft.Log) error {
	*log = raft.Log{} // the decoder would reuse buffers that others hold
	err := d.getEntry(index, log)
	switch {
	case errors.Is(err, raft.ErrLogNotFound):
		return err
	case err != nil:
		return fmt.Errorf("log entry %d is unreadable: %w", index, err)
	case log.Index != index || !bytes.Equal(log.Extensions, entryChecksum(log)):
		return fmt.Errorf("log entry %d has a bad checksum", index)
	}
	log.Extensions = nil
	return nil
}

// appendEntries stores logs in one synced write.
func (d *Dir) appendEntries(logs []*raft.Log) error {
	if err := d.awaitPending(); err != nil {
		return err
	}
	return d.syncEntries(withChecksums(logs))
}

func (d *Dir) syncEntries(checksummed []*raft.Log) error {
	return d.watchdog.sync(func() error { return d.entries.StoreLogs(checksummed) })
}

// withChecksums returns copies of logs that carry their checksums.
func withChecksums(logs []*raft.Log) []*raft.Log {
	checksummed := make([]*raft.Log, len(logs))
	for i, log := range logs {
		entry := *log
		entry.Extensions = entryChecksum(log)
		checksummed[i] = &entry
	}
	return checksummed
}

func entryChecksum(log *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(make([]byte, 0, 17), log.Index)
	head = append(binary.BigEndian.AppendUint64(head, log.Term), byte(log.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, log.Data))
}

// dropSupersededEntries deletes the entries up to the end of a snapshot, unless the log
// holds the snapshot's last entry and so agrees with it. A log that does not may hold
// entries that were never committed. Raft would keep them, and could send them to other
// members.
//
// Entries beyond the snapshot stay, because Raft caches where its log ends. They are
// harmless: they conflict with the log of every later leader, so they can win no election,
// and the next append replaces them.
func (d *Dir) dropSupersededEntries(snapshot Position) error {
	if err := d.awaitPending(); err != nil {
		return err
	}
	return d.watchdog.write(func() error {
		first, err := d.entries.FirstIndex()
		if err != nil || first == 0 || first > snapshot.Index {
			return err
		}
		var entry raft.Log
		switch err := d.readEntry(snapshot.Index, &entry); {
		case err == nil && entry.Term == snapshot.Term:
			return nil
		case err != nil && !errors.Is(err, raft.ErrLogNotFound):
			return err
		}
		return d.entries.DeleteRange(first, snapshot.Index)
	})
}

// Bootstrap writes the first log entry of a new cluster: a configuration with self as the
// only voter. It does nothing if there is a log or a snapshot. Unlike
// raft.BootstrapCluster, it can be repeated after a crash between its two writes.
func (d *Dir) Bootstrap(self raft.Server) error {
	last, err := d.lastIndex()
	if err != nil || last != 0 || d.SnapshotEnd().Index != 0 {
		return err
	}
	if err := d.update(func(r *record) { r.Term = max(r.Term, 1) }); err != nil {
		return err
	}
	data := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{self}})
	return d.appendEntries([]*raft.Log{{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: data}})
}

// Replay passes the snapshot, if there is one, to restore, and then the log entries after
// it to apply. The last of those entries may never have been committed.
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
	last, err := d.lastIndex()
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

// Servers returns the latest configuration in the snapshot and the log. Raft must not be
// running.
func (d *Dir) Servers() ([]raft.Server, error) {
	last, err := d.lastIndex()
	if err != nil {
		return nil, err
	}
	for index := last; index > d.SnapshotEnd().Index; index-- {
		var log raft.Log
		if err := d.readEntry(index, &log); err != nil {
			return nil, err
		}
		if log.Type == raft.LogConfiguration {
			return raft.DecodeConfiguration(log.Data).Servers, nil
		}
	}
	list, err := d.snapshots.List()
	if len(list) == 0 {
		return nil, err
	}
	return list[0].Configuration.Servers, nil
}

// checkLog verifies every entry's checksum, and that no entry is missing between the
// snapshot's index and the end of the log.
func (d *Dir) checkLog(snapshot uint64) error {
	first, err := d.entries.FirstIndex()
	if err != nil {
		return err
	}
	last, err := d.lastIndex()
	if err != nil || last == 0 {
		return err
	}
	if first > snapshot+1 {
		return fmt.Errorf("the log begins at entry %d and no snapshot covers those before it", first)
	}
	var log raft.Log
	for index := first; index <= last; index++ {
		if err := d.readEntry(index, &log); errors.Is(err, raft.ErrLogNotFound) {
			return fmt.Errorf("log entry %d is missing", index)
		} else if err != nil {
			return err
		}
	}
	return nil
}
