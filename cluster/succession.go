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
	// successionPoll is how often an orphaned follower asks the others.
	successionPoll = 2 * time.Millisecond
	// successionPatience is how long one silent voter holds up the rest.
	successionPatience = 100 * time.Millisecond
)

// hastenSuccession starts an election at once when the leader's process has died,
// where Raft would sit out a timeout. It acts only if the leader has hung up and
// turns away a new connection, and a majority says the same. Silence never
// counts, so a slow leader in a healthy cluster is left alone. An election is safe
// at any time; this affects only how soon one begins.
func (n *Node) hastenSuccession(r *raft.Raft) {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.transport.hangups:
		}
		view := n.View()
		if view.Leader.ID == "" || view.Leader.ID == n.self.ID || !n.isGone(view.Leader) {
			continue
		}
		// This passes through Raft's main loop, so an append in progress ends first
		// and the logs are compared at their final lengths.
		_ = await(n.ctx, r.VerifyLeader())
		n.orphaned.Store(view.term)
		if n.awaitTurn(view) && r.State() == raft.Follower && r.CurrentTerm() == view.term {
			n.transport.startElectionOn(n.self)
		}
		n.orphaned.Store(0)
	}
}

// isGone reports whether a member turns away a call, as opposed to answering or staying silent.
func (n *Node) isGone(m Member) bool {
	_, err := n.askTerm(m)
	return err != nil && !isTimeout(err)
}

// awaitTurn reports whether this node should stand: all the voters that answer
// are orphaned, they are a majority, and none has a better log.
func (n *Node) awaitTurn(view *View) bool {
	ctx, cancel := context.WithTimeout(view.Context, n.cfg.ElectionTimeout)
	defer cancel()
	others, quorum := n.votersExcept(view.Leader.ID)
	for pause := successionPoll; ; pause = min(2*pause, redialInterval) {
		turn := successor(n.inquireAll(others, inquiry{timeout: successionPatience}), fsm.Term(view.term), quorum) == n.self.ID
		if !n.isGone(view.Leader) {
			return false // it was a passing fault
		}
		if turn {
			return ctx.Err() == nil
		}
		if !sleep(ctx, pause) {
			return false
		}
	}
}

// successor returns the voter that should follow the leader of term, or "" if
// it is not agreed that the leader is gone.
func successor(voters []Report, term fsm.Term, quorum int) MemberID {
	var agreed []Report
	for _, r := range voters {
		switch {
		case r.Role == Unreachable:
		case r.Orphaned != term:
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

// mostUpToDate returns the first of the voters for which all the others can vote. Like
// Raft, it compares the terms of their last entries before the indexes. If a voter's
// release does not report that term, all go by the index alone, as that voter does.
func mostUpToDate(voters []Report) Report {
	byIndex := slices.ContainsFunc(voters, func(r Report) bool { return r.LoggedTerm == 0 })
	return slices.MaxFunc(voters, func(a, b Report) int {
		if byIndex || a.LoggedTerm == b.LoggedTerm {
			return cmp.Compare(a.Logged, b.Logged)
		}
		return cmp.Compare(a.LoggedTerm, b.LoggedTerm)
	})
}
