package disk

// compactStep is the most entries that one write of a compaction deletes. Appends wait for that write.
const compactStep = 1024

// deleteEntries deletes a range of the log. A compaction goes in steps, with appends between them.
//
// Invariant: a crash leaves no gap in the log. So only a range that begins the log and lies within
// the snapshot is divided, and its steps go from the front.
func (d *Dir) deleteEntries(first, last uint64) error {
	oldest, err := d.entries.FirstIndex()
	// After an installed snapshot has emptied the log, Raft compacts it from index 0. Steps would
	// then cost a sync for every compactStep entries that the cluster has ever had.
	isEmpty := oldest == 0
	isCompaction := err == nil && !isEmpty && first == oldest && last <= d.SnapshotEnd().Index
	for {
		end := last
		if isCompaction {
			end = min(last, first+compactStep-1)
		}
		if err := d.watchdog.write(func() error { return d.entries.DeleteRange(first, end) }); err != nil || end == last {
			return err
		}
		first = end + 1
	}
}
