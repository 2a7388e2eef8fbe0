package cluster

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
)

// stallPoll is how often a node looks at its disk and, while that stalls, at the others.
const stallPoll = 100 * time.Millisecond

// workAroundStalls keeps a stalled disk from stopping the cluster.
//
// Raft's main loop waits for the disk while other goroutines go on sending heartbeats.
// So a leader that cannot write would keep the lead, and the node would not hear of a
// new one. This goroutine needs neither the disk nor that loop, and logs nothing
// itself, since the log may be on the same disk.
//
// The leader gives way once a write has lasted an election timeout, and for another one
// a majority without it has completed test write after test write. If their disks are
// slow too, it stays, since no other leader would do better. An election is safe at any
// time; this affects only when one begins.
func (n *Node) workAroundStalls(r *raft.Raft) {
	timeout := n.cfg.ElectionTimeout
	// othersWriteSince is zero unless the last round of test writes reached a majority.
	var othersWriteSince time.Time
	for sleep(n.ctx, stallPoll) {
		if n.dir.Stall() < timeout {
			othersWriteSince = time.Time{}
			if address, _ := r.LeaderWithID(); address == "" {
				n.laterLeader.Store(nil)
			}
			continue
		}
		term := r.CurrentTerm()
		leads := n.leads(term) && !n.isDeposed(term)
		others, quorum := n.votersExcept(n.self.ID)
		reports := n.inquireAll(others, inquiry{timeout: timeout / 2, afterWrite: leads})
		n.noteLaterLeader(reports, term)

		writers := slices.DeleteFunc(reports, func(r Report) bool { return r.Role == Unreachable || r.Stalled })
		// After an election that failed, those left in this term refuse pre-votes while
		// they hear heartbeats. One of them must stand, unless a majority has moved on.
		following := slices.DeleteFunc(slices.Clone(writers), func(r Report) bool { return r.Term > fsm.Term(term) })
		switch {
		case !leads || len(writers) < quorum || len(writers)-len(following) >= quorum:
			othersWriteSince = time.Time{}
		case othersWriteSince.IsZero():
			othersWriteSince = time.Now()
		case time.Since(othersWriteSince) >= timeout && n.dir.Stall() >= timeout:
			othersWriteSince = time.Time{} // if the request is lost, it is sent again after as long
			next := mostUpToDate(following).Member
			go n.transport.startElectionOn(next)
			go n.log.Warn("giving up the lead, since a write to the disk has stalled", "to", next.Name)
		}
	}
}

// noteLaterLeader keeps the report of the latest leader, if its term is above Raft's own.
func (n *Node) noteLaterLeader(reports []Report, term uint64) {
	for _, r := range reports {
		if r.Role == Leader && uint64(r.Term) > term {
			n.laterLeader.Store(&r)
			term = uint64(r.Term)
		}
	}
}

// isDeposed reports whether a leader of a term after the given one is known to have been elected.
func (n *Node) isDeposed(term uint64) bool {
	later := n.laterLeader.Load()
	return later != nil && uint64(later.Term) > term
}
