package disk

import (
	"errors"
	"sort"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// evidenceKey is apart from the record, so that the first release leaves it alone.
var evidenceKey = []byte("idraft evidence")

// Evidence returns what SetEvidence has stored, or nil.
func (d *Dir) Evidence() ([]byte, error) {
	stored, err := d.bolt.Get(evidenceKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, nil
	}
	data, intact := cutChecksum(stored)
	if err == nil && !intact {
		err = d.damaged(errors.New("what it remembers of the other members has a bad checksum"))
	}
	return data, err
}

// SetEvidence stores the memory of package witness.
func (d *Dir) SetEvidence(data []byte) error {
	return d.watchdog.write(func() error { return d.bolt.Set(evidenceKey, withChecksum(data)) })
}

// Entry returns the log's entry at index, or nil if it has none. Damage stops the node.
func (d *Dir) Entry(index uint64) *raft.Log {
	log := new(raft.Log)
	err := d.readEntry(index, log)
	if err == nil {
		return log
	}
	if !errors.Is(err, raft.ErrLogNotFound) {
		_ = d.watchdog.fail(d.damaged(err))
	}
	return nil
}

// termAt returns the term of the log's entry at index, or 0 if it has none.
func (d *Dir) termAt(index uint64) uint64 {
	if log := d.Entry(index); log != nil {
		return log.Term
	}
	return 0
}

// Holds reports whether the log has the entry p, or the snapshot reaches it. The log is read
// first, because an entry leaves it only after a snapshot has taken it in.
func (d *Dir) Holds(p Position) bool {
	return d.termAt(p.Index) == p.Term || p.Index <= d.SnapshotEnd().Index
}

// Run is the entries from First to Last, both included, which are all of one term.
type Run struct{ Term, First, Last uint64 }

// Runs returns the runs of the entries from first to last that the log still has, newest
// first.
func (d *Dir) Runs(first, last uint64) (runs []Run) {
	for first <= last {
		run := Run{Term: d.termAt(last), First: first, Last: last}
		if run.Term == 0 {
			break
		}
		if d.termAt(first) != run.Term {
			run.First += uint64(sort.Search(int(last-first), func(i int) bool { return d.termAt(first+uint64(i)) == run.Term }))
		}
		runs, last = append(runs, run), run.First-1
	}
	return runs
}
