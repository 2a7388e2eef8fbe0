package fsm

import "time"

// Drops returns the most request keys, series or ledger rows that a command would drop at that
// uptime. The leader uses it to keep an entry quick to apply.
func (f *FSM) Drops(cmd Command, uptime time.Duration) (count int) {
	_ = f.view(func(t *txn) { // a fault stops the node
		var s Sequence
		switch cmd := cmd.(type) {
		case *ExpireKeys:
			if t.get(sequenceKey(cmd.Name), &s) {
				count = t.countExpired(&s, uptime, cmd.bound())
			}
		case *ClosePeriods:
			if t.get(sequenceKey(cmd.Name), &s) {
				count = min(s.SeriesCount(), dropPerClose)
			}
		case *TrimLedger:
			count = dropPerTrim
		}
	})
	return count
}

// countExpired counts the keys of s that have expired at that uptime, up to limit.
func (t *txn) countExpired(s *Sequence, uptime time.Duration, limit int) (count int) {
	countIn := func(owner Owner) {
		prefix := queuePrefix(s.Name, owner)
		for key, stored := range t.scan(prefix, prefix) {
			var age keyAge
			if count == limit || !t.decodeRecord(key, stored, &age) || !age.expired(s, uptime) {
				return
			}
			count++
		}
	}
	countIn("")
	for head := range t.queueHeads(tableOwnedOrder, s.Name) {
		if head.sequence != s.Name || count == limit {
			break
		}
		countIn(head.owner)
	}
	return count
}
