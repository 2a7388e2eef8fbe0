package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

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

// dropOvertaken empties a log that ends below an installed snapshot. Some of its
// entries may never have been committed, and Raft would still send them to others.
func (d *Dir) dropOvertaken(snapshot uint64) error {
	return d.guard.write(func() error {
		last, err := d.entries.LastIndex()
		if err != nil || last == 0 || last >= snapshot {
			return err
		}
		return d.entries.DeleteRange(0, last)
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
	if err != nil {
		return err
	}
	snapshot, err := d.snapshotIndex()
	if err != nil || last != 0 || snapshot != 0 {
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
