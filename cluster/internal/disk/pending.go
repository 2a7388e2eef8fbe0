package disk

import (
	"math"
	"slices"

	"github.com/hashicorp/raft"
)

// pendingAppend is an append that has been started and is not yet synced. There is at most one.
//
// Invariant: reads of the log see its entries, and no later write of the log or the record
// begins before it has ended. So the disk passes through the same states as if the append had
// been waited for. In particular, a node that has stored a later term has no pending entry of an
// earlier one, and so never acknowledges one as a follower. Only a compaction that is already
// under way may pass it, and that deletes nothing beyond the snapshot.
type pendingAppend struct {
	// entries carry their checksums.
	entries []*raft.Log
	// err may be read once done is closed.
	done chan struct{}
	err  error
}

// StartAppend appends logs as the log store does, but returns before they are synced. The caller
// must not let them count as stored until [Dir.AwaitSynced] says so. Like the log store's
// appends, it is for Raft's main loop alone.
func (d *Dir) StartAppend(logs []*raft.Log) {
	exitOnFault(d.awaitPending())
	p := &pendingAppend{entries: withChecksums(logs), done: make(chan struct{})}
	d.pending.Store(p)
	go func() {
		defer close(p.done)
		// A failed append has stopped the node. It stays pending, so that every wait fails.
		if p.err = d.syncEntries(p.entries); p.err == nil {
			d.pending.Store(nil)
		}
	}()
}

// AwaitSynced waits until the log's entries up to index are synced. It fails if they never will be.
func (d *Dir) AwaitSynced(index uint64) error {
	p := d.pending.Load()
	if p == nil || index < p.entries[0].Index {
		return nil
	}
	<-p.done
	return p.err
}

func (d *Dir) awaitPending() error { return d.AwaitSynced(math.MaxUint64) }

// getEntry reads an entry with its checksum. It looks at the pending append first, because that
// ends only once the store has its entries.
func (d *Dir) getEntry(index uint64, log *raft.Log) error {
	if p := d.pending.Load(); p != nil {
		if i := slices.IndexFunc(p.entries, func(e *raft.Log) bool { return e.Index == index }); i >= 0 {
			*log = *p.entries[i]
			return nil
		}
	}
	return d.entries.GetLog(index, log)
}

// lastIndex returns the index of the log's last entry, which may be pending.
func (d *Dir) lastIndex() (uint64, error) {
	if p := d.pending.Load(); p != nil {
		return p.entries[len(p.entries)-1].Index, nil
	}
	return d.entries.LastIndex()
}
