package disk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// Position names a log entry.
type Position struct{ Term, Index uint64 }

// Compare orders the last entries of two logs as an election does.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Term, other.Term), cmp.Compare(p.Index, other.Index))
}

// Log returns Raft's log store.
func (d *Dir) Log() raft.LogStore { return logStore{d} }

// logStore keeps a checksum in each entry's Extensions, and never leaves a hole
// between its first entry and its last.
type logStore struct{ *Dir }

func (s logStore) FirstIndex() (uint64, error) { return s.entries.FirstIndex() }
func (s logStore) LastIndex() (uint64, error)  { return s.entries.LastIndex() }

func (s logStore) GetLog(index uint64, log *raft.Log) error {
	err := s.readEntry(index, log)
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		halt(s.guard.fail(s.damaged(err)))
	}
	return err
}

func (s logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s logStore) StoreLogs(logs []*raft.Log) error {
	halt(s.appendEntries(logs))
	return nil
}

func (s logStore) DeleteRange(first, last uint64) error {
	halt(s.guard.write(func() error { return s.entries.DeleteRange(first, last) }))
	return nil
}

func (d *Dir) readEntry(index uint64, log *raft.Log) error {
	*log = raft.Log{} // the decoder would reuse buffers that others hold
	err := d.entries.GetLog(index, log)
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

func (d *Dir) appendEntries(logs []*raft.Log) error {
	sealed := make([]*raft.Log, len(logs))
	for i, log := range logs {
		entry := *log
		entry.Extensions = entryChecksum(log)
		sealed[i] = &entry
	}
	return d.guard.sync(func() error { return d.entries.StoreLogs(sealed) })
}

// dropOvertaken deletes the entries up to a snapshot, unless the log holds the
// snapshot's own last entry. Some of them may never have been committed, and Raft
// would still send them to others.
//
// Entries past the snapshot stay, since Raft remembers where its log ends. They
// conflict with every later leader's, so they can win no election, and the next
// append replaces them.
func (d *Dir) dropOvertaken(snapshot Position) error {
	return d.guard.write(func() error {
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

func entryChecksum(log *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(make([]byte, 0, 17), log.Index)
	head = append(binary.BigEndian.AppendUint64(head, log.Term), byte(log.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, log.Data))
}

// Bootstrap gives the first founder its first log entry, unless it has a
// history. Unlike Raft's own, it can be repeated after a crash between its two
// writes.
func (d *Dir) Bootstrap(self raft.Server) error {
	last, err := d.entries.LastIndex()
	if err != nil || last != 0 || d.SnapshotEnd().Index != 0 {
		return err
	}
	if err := d.update(func(r *record) { r.Term = max(r.Term, 1) }); err != nil {
		return err
	}
	data := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{self}})
	return d.appendEntries([]*raft.Log{{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: data}})
}

// checkHistory makes sure that the log covers every index from the snapshot's to its last.
func (d *Dir) checkHistory(snapshot uint64) error {
	first, err := d.entries.FirstIndex()
	if err != nil {
		return err
	}
	last, err := d.entries.LastIndex()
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
