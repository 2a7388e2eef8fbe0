package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
)

const (
	// fastElectionPoll is the first pause between polls of the other voters. It doubles up
	// to redialInterval.
	fastElectionPoll = 2 * time.Millisecond
	// fastElectionReportTimeout is how long a poll waits for a silent voter.
	fastElectionReportTimeout = 100 * time.Millisecond
)

// runFastElections starts an election as soon as the leader's process has died, where Raft
// would wait for its election timeout. It runs on every node until the node stops.
//
// A closed Raft connection wakes it. If the leader then fails a call, it publishes that in
// the node's Report, and waits for a majority to report the same. Only the voter with the
// most up-to-date log then campaigns, so that the vote is not split.
//
// A timeout never counts as death, so a slow leader is left alone. An election is safe at
// any time: this function affects only how soon one starts.
func (n *Node) runFastElections(r *raft.Raft) {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.transport.disconnects:
		}
		view := n.View()
		if view.Leader.ID == "" || view.Leader.ID == n.self.ID || !n.isDead(view.Leader) {
			continue
		}
		// A follower refuses a barrier, but in Raft's main loop. So any append in progress
		// finishes first, and the voters compare their logs at their final lengths.
		// VerifyLeader would do that too, but is queued, and never answered after a shutdown.
		_ = await(n.ctx, r.Barrier(0))
		n.deadLeaderTerm.Store(view.term)
		if n.awaitTurnToCampaign(view) && r.State() == raft.Follower && r.CurrentTerm() == view.term {
			n.transport.startElectionOn(n.self)
		}
		n.deadLeaderTerm.Store(0)
	}
}

// isDead reports whether a call to m fails other than by a timeout, as it does when m's
// port is closed, or m is starting or stopping. A member that reports its term or stays
// silent is not dead.
func (n *Node) isDead(m Member) bool {
	_, err := n.askTerm(m)
	return err != nil && !isTimeout(err)
}

// awaitTurnToCampaign polls the voters until pickCandidate chooses this node, and then
// reports true. It reports false if the leader turns out to be alive, if the view changes
// (usually because another voter has started an election), or after an election timeout.
func (n *Node) awaitTurnToCampaign(view *View) bool {
	ctx, cancel := context.WithTimeout(view.Context, n.cfg.ElectionTimeout)
	defer cancel()
	others, quorum := n.votersExcept(view.Leader.ID)
	for pause := fastElectionPoll; ; pause = min(2*pause, redialInterval) {
		chosen := pickCandidate(n.queryReports(others, reportQuery{timeout: fastElectionReportTimeout}), fsm.Term(view.term), quorum) == n.self.ID
		if !n.isDead(view.Leader) {
			return false // the fault was transient
		}
		if chosen {
			return ctx.Err() == nil
		}
		if !sleep(ctx, pause) {
			return false
		}
	}
}

// pickCandidate returns the voter that should campaign to replace the leader of term. It
// returns "" unless every reachable voter has found that leader dead, and there are at
// least quorum of them. Voters that see the same reports pick the same candidate.
func pickCandidate(voters []Report, term fsm.Term, quorum int) MemberID {
	var agreed []Report
	for _, r := range voters {
		switch {
		case r.Role == Unreachable:
		case r.DeadLeaderTerm != term:
			return ""
		default:
			agreed = append(agreed, r)
		}
	}
	if len(agreed) < quorum {
		return ""
	}
	return mostUpToDate(agreed).Member.ID
}

// mostUpToDate returns the voter with the most up-to-date log, for which all the others
// can vote. Among equals it returns the first. Like Raft, it compares the terms of the
// last entries, and then their indexes.
//
// A voter of an older release does not report that term, and itself compares indexes
// alone. If there is one, this does the same, so that all voters pick the same candidate.
func mostUpToDate(voters []Report) Report {
	byIndex := slices.ContainsFunc(voters, func(r Report) bool { return r.LastLogTerm == 0 })
	return slices.MaxFunc(voters, func(a, b Report) int {
		if byIndex || a.LastLogTerm == b.LastLogTerm {
			return cmp.Compare(a.LastLogIndex, b.LastLogIndex)
		}
		return cmp.Compare(a.LastLogTerm, b.LastLogTerm)
	})
}

// stallPoll is how often a node checks its disk and, during a stall, polls the other
// voters.
const stallPoll = 100 * time.Millisecond

// handleDiskStalls keeps one stalled disk from stopping the cluster. It runs on every node
// until the node stops.
//
// Raft's main loop blocks on the disk while other goroutines go on sending heartbeats. So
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
