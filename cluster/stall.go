package cluster

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
)

// stallPoll is how often a node checks its disk and, during a stall, polls the other
// voters.
const stallPoll = 100 * time.Millisecond

// handleDiskStalls keeps one stalled disk from stopping the cluster. It runs on every node
// until the node stops.
//
// Raft's heartbeats need no disk, and its main loop blocks when it stores a later term. So
// a leader that cannot write would stay leader, and no stalled node would hear of a new
// one. This goroutine needs neither the disk nor that loop. It does not wait for the
// logger either, whose output may be on the same disk.
//
// Once a write has lasted an election timeout, the node polls the other voters to learn of
// any later leader. A leader also asks them for test writes. If enough of them to form a
// majority keep completing those for another election timeout, it tells the most
// up-to-date one to start an election. If their disks are slow too, it stays, since no
// other leader would do better.
//
// An election is safe at any time: this function affects only when one starts.
func (n *Node) handleDiskStalls(r *raft.Raft) {
	timeout := n.cfg.ElectionTimeout
	// othersWriteSince is when a majority began to complete every poll's test writes. It
	// is zero if the last poll fell short.
	var othersWriteSince time.Time
	for sleep(n.ctx, stallPoll) {
		if n.dir.PendingWriteAge() < timeout {
			othersWriteSince = time.Time{}
			// Raft is running again. Once it has dropped its old leader, its own view is
			// enough.
			if address, _ := r.LeaderWithID(); address == "" {
				n.laterLeader.Store(nil)
			}
			continue
		}
		term := r.CurrentTerm()
		leads := n.leads(term) && !n.isDeposed(term)
		others, quorum := n.votersExcept(n.self.ID)
		reports := n.queryReports(others, reportQuery{timeout: timeout / 2, afterWrite: leads})
		n.recordLaterLeader(reports, term)

		writers := slices.DeleteFunc(reports, func(r Report) bool { return r.Role == Unreachable || r.Stalled || r.Rewound })
		// A failed election can leave some voters in a later term. Those still in this
		// term hear this node's heartbeats, and so refuse the others' pre-votes. The
		// candidate must therefore be one that still follows this node. If a majority is
		// already in a later term, it can elect a leader without help.
		following := slices.DeleteFunc(slices.Clone(writers), func(r Report) bool { return r.Term > fsm.Term(term) })
		inLaterTerm := len(writers) - len(following)
		switch {
		case !leads || len(writers) < quorum || inLaterTerm >= quorum:
			othersWriteSince = time.Time{}
		case othersWriteSince.IsZero():
			othersWriteSince = time.Now()
		case time.Since(othersWriteSince) >= timeout && n.dir.PendingWriteAge() >= timeout:
			othersWriteSince = time.Time{} // a lost request is repeated after another timeout
			next := mostUpToDate(following).Member
			go n.transport.startElectionOn(next)
			go n.log.Warn("giving up the lead, since a write to the disk has stalled", "to", next.Name)
		}
	}
}

// recordLaterLeader remembers the newest leader among reports, if its term is above the
// given one.
func (n *Node) recordLaterLeader(reports []Report, term uint64) {
	for _, r := range reports {
		if r.Role == Leader && uint64(r.Term) > term {
			n.laterLeader.Store(&r)
			term = uint64(r.Term)
		}
	}
}

// isDeposed reports whether handleDiskStalls has found a leader of a term above the given
// one.
func (n *Node) isDeposed(term uint64) bool {
	later := n.laterLeader.Load()
	return later != nil && uint64(later.Term) > term
}
