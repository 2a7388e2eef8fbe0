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
	// The pause between polls of a voter doubles from minPollPause to maxPollPause.
	minPollPause = 2 * time.Millisecond
	maxPollPause = 10 * time.Millisecond
	// stragglerWait is how long a majority that has lost the leader waits for the other
	// voters to say the same.
	stragglerWait = 50 * time.Millisecond
)

// runFastElections starts an election as soon as a majority of the voters have found the
// leader dead or silent, where Raft would wait for its election timeout. It runs on every
// node until the node stops.
//
// It publishes each of this node's suspicions in its Report, and waits for a majority to
// report the same, so one bad link deposes nobody. Only the voter with the most up-to-date
// log then campaigns, so that the vote is not split.
//
// An election is safe at any time: this function affects only how soon one starts.
func (n *Node) runFastElections(r *raft.Raft) {
	d := newDetector(n, r)
	d.start()
	for {
		select {
		case <-n.ctx.Done():
			return
		case s := <-d.suspicions:
			n.replaceLeader(r, s)
		}
	}
}

// replaceLeader is this node's part in one fast election.
func (n *Node) replaceLeader(r *raft.Raft, s suspicion) {
	view := s.view
	if view.Context.Err() != nil {
		return
	}
	// A follower refuses a barrier, but in Raft's main loop. So any append in progress
	// finishes first, and the voters compare their logs at their final lengths.
	// VerifyLeader would do that too, but is queued, and never answered after a shutdown.
	_ = await(n.ctx, r.Barrier(0))
	n.deadLeaderTerm.Store(view.term)
	defer n.deadLeaderTerm.Store(0)
	if n.awaitTurnToCampaign(s) && r.State() == raft.Follower && r.CurrentTerm() == view.term {
		n.transport.startElectionOn(n.self)
		n.log.Info("starting an election, since a majority has lost the leader", "leader", view.Leader.Name, "cause", s.cause)
	}
}

// awaitTurnToCampaign polls the voters until pickCandidate chooses this node, and then
// reports true. It reports false if the leader turns out to be alive, if the view changes
// (usually because another voter has started an election), or after an election timeout.
//
// Voters that count different reports may pick different candidates. So a choice stands at
// once only if every voter is accounted for, and otherwise once it has lasted stragglerWait. That
// wait begins again with each new choice: an earlier candidate reports neither its suspicion nor
// its new term while it stores that term.
func (n *Node) awaitTurnToCampaign(s suspicion) bool {
	ctx, cancel := context.WithTimeout(s.view.Context, n.cfg.ElectionTimeout)
	defer cancel()
	others, quorum := n.votersExcept(s.view.Leader.ID)
	if !slices.ContainsFunc(others, func(v server) bool { return v.ID == n.self.ID }) {
		return false
	}
	answers, latest := n.pollReports(ctx, others), make([]Report, len(others))
	var (
		picked   MemberID
		pickedAt time.Time
	)
	for {
		var a answer
		select {
		case a = <-answers:
			latest[a.index] = a.report
		case <-ctx.Done():
			return false
		}
		candidate, unanimous := pickCandidate(latest, fsm.Term(s.view.term), quorum)
		if candidate != picked {
			picked, pickedAt = candidate, time.Now()
		}
		chosen := candidate == n.self.ID && (unanimous || time.Since(pickedAt) >= stragglerWait)
		// The check may cost a call, so it runs once for each poll of this node itself.
		if (chosen || a.report.Member.ID == n.self.ID) && !s.holds() {
			return false
		}
		if chosen {
			return ctx.Err() == nil
		}
	}
}

// pollReports asks each of the servers for its report again and again, until ctx ends. A
// silent one holds up no other.
func (n *Node) pollReports(ctx context.Context, servers []server) <-chan answer {
	answers := make(chan answer)
	for i, s := range servers {
		n.goroutines.Go(func() {
			for pause := minPollPause; ctx.Err() == nil; pause = min(2*pause, maxPollPause) {
				select {
				case answers <- answer{index: i, report: n.askReport(s.Member)}:
					sleep(ctx, pause)
				case <-ctx.Done():
				}
			}
		})
	}
	return answers
}

// pickCandidate returns the voter that should campaign to replace the leader of term, from
// among those that have lost that leader. It returns "" if they are fewer than quorum, or if
// an election has begun already. unanimous is whether all the rest are unreachable. A voter
// that has yet to answer has the zero Report.
func pickCandidate(voters []Report, term fsm.Term, quorum int) (candidate MemberID, unanimous bool) {
	var agreed []Report
	unanimous = true
	for _, r := range voters {
		switch {
		case r.Term > term:
			return "", false
		case r.DeadLeaderTerm == term:
			agreed = append(agreed, r)
		case r.Role != Unreachable:
			unanimous = false
		}
	}
	if len(agreed) < quorum {
		return "", false
	}
	return mostUpToDate(agreed).Member.ID, unanimous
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
