package witness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
)

// Epoch is the part of a cluster's life that began with one resume. The zero Epoch is the
// part before the first.
type Epoch struct {
	// Start is where the resume's snapshot ends: past the log and the term of every member
	// whose state went into it.
	Start disk.Position `json:"start"`
	// ID is random, and tells apart two resumes that chose the same Start.
	ID string `json:"id"`
	// Logs holds the last entry of each of those members.
	Logs map[raft.ServerID]disk.Position `json:"logs"`
	// Merged lists the committed spans of their logs. It is no History, since those logs
	// contradict each other.
	Merged []Span `json:"merged"`
}

// NextEpoch returns the epoch that a resume begins, if it merges the states of the members
// that made the statements. These must be of one epoch.
func NextEpoch(id string, statements map[raft.ServerID]Statement) Epoch {
	next := Epoch{ID: id, Logs: make(map[raft.ServerID]disk.Position)}
	for member, s := range statements {
		next.Start.Term = max(next.Start.Term, s.Term+1, s.Epoch.Start.Term+1)
		next.Start.Index = max(next.Start.Index, s.Last.Index+1, s.Epoch.Start.Index+1)
		next.Logs[member] = s.Last
		next.Merged = append(next.Merged, s.History.upTo(s.Committed)...)
		if s.HasEpochSnapshot() {
			next.Merged = append(next.Merged, s.Epoch.Merged...)
		}
	}
	slices.SortFunc(next.Merged, func(a, b Span) int {
		return cmp.Or(cmp.Compare(a.Term, b.Term), cmp.Compare(a.Leader, b.Leader), cmp.Compare(b.Last, a.Last))
	})
	longest := slices.CompactFunc(next.Merged, func(a, b Span) bool { return a.Term == b.Term && a.Leader == b.Leader })
	next.Merged = History(longest).newest()
	return next
}

// Compare orders epochs from the earliest to the latest.
func (e Epoch) Compare(other Epoch) int {
	return cmp.Or(e.Start.Compare(other.Start), cmp.Compare(e.ID, other.ID))
}

// includes reports whether the resume's snapshot holds all that the member with the given
// memory and last entry knows to be committed.
func (e Epoch) includes(member raft.ServerID, m *Memory, last disk.Position) bool {
	if merged, took := e.Logs[member]; took && merged == last {
		return true
	}
	// A log that reaches the snapshot's term could win an election without the snapshot.
	if m.LeftOut || last.Term >= e.Start.Term {
		return false
	}
	own := m.History.upTo(m.Committed)
	end := own[len(own)-1]
	return end.Last == 0 || slices.ContainsFunc(e.Merged, func(s Span) bool {
		return s.Term == end.Term && s.mayShareLeader(end) && s.Last >= end.Last
	})
}

// isContinuedBy reports whether a log that ends with last was written by a leader of the
// sender's epoch. A member of the first release takes such a log without entering the epoch.
func (s Statement) isContinuedBy(m *Memory, last disk.Position) bool {
	own := m.History.upTo(last)
	return last.Term > s.Epoch.Start.Term && slices.ContainsFunc(s.History, func(span Span) bool {
		return span.Term == last.Term && span.First != 0 && span.First <= last.Index && span.mayShareLeader(own[len(own)-1])
	})
}

// Resume enters the epoch of a resume whose snapshot this member has just stored.
func (w *Witness) Resume(e Epoch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.enter(e, true)
}

// enter begins a later epoch. included is whether its snapshot holds this member's state.
func (w *Witness) enter(e Epoch, included bool) {
	w.memory = Memory{
		Epoch:     e,
		LeftOut:   !included,
		History:   History{{Term: e.Start.Term, Leader: "resume " + e.ID, First: e.Start.Index, Last: e.Start.Index}},
		Notices:   w.memory.Notices,
		CopyOf:    w.memory.CopyOf,
		Addresses: w.memory.Addresses,
	}
	w.proof = proof{}
	clear(w.heard)
	w.publish()
	if !included {
		w.halt(fmt.Sprintf("%s missed the last resume, and holds log entries that it did not include", w.cfg.Name))
	}
}
