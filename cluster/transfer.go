package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

const (
	// transferPoll is how often a transfer checks its progress.
	transferPoll = time.Millisecond
	// maxProposals is the size of Node.proposals, and is more than are ever in flight.
	maxProposals = 64
)

// Leave prepares the node to stop. It makes the node report itself unready and, if it
// leads, transfers the leadership. It returns once another member is known to lead, if no
// member can take over, or when ctx ends.
func (n *Node) Leave(ctx context.Context) {
	n.leaving.Store(true)
	r := n.raft.Load()
	if r == nil {
		return
	}
	// The node stores at Close what it hears here, so that its evidence is up to date.
	defer func() { n.exchangeWithAll(n.servers(), farewellTimeout) }()
	if r.State() != raft.Leader {
		return
	}
	for r.State() == raft.Leader && ctx.Err() == nil {
		target, ok := n.transferTarget()
		if !ok {
			return
		}
		if err := n.transferLeadership(ctx, target); err != nil {
			n.log.Warn("handover failed", "to", target.Name, "err", err)
			sleep(ctx, redialInterval)
		}
	}
	// The target may need this node's vote, so stay until a new leader is known.
	ctx, cancel := context.WithTimeout(ctx, n.cfg.ElectionTimeout)
	defer cancel()
	for view := n.View(); view.Leader.ID == "" || view.Leader.ID == n.self.ID; view = n.View() {
		select {
		case <-view.Context.Done():
		case <-ctx.Done():
			return
		}
	}
}

// Transfer makes the voter id the leader. On any other leader it starts the transfer and
// returns [ids.ErrUnavailable]. The caller's retry then reaches the new leader, where
// Transfer succeeds.
func (l *Leadership) Transfer(ctx context.Context, id MemberID) error {
	return l.reconfigure(ctx, func(ctx context.Context) error {
		if id == l.node.self.ID {
			return nil
		}
		target, _ := l.node.server(id)
		if !target.voter {
			return ids.ErrConflict.Errorf("only a voter can lead, and there is none with the id %q", id)
		}
		switch report := l.node.askReport(target.Member); {
		case report.Role == Unreachable:
			return ids.ErrConflict.Errorf("%s cannot take the lead, since it does not answer: %s", target.Name, report.Problem)
		case report.Problem != "":
			return ids.ErrUnavailable.Errorf("%s cannot take the lead yet: %s", target.Name, report.Problem)
		}
		return l.transferAndRetry(ctx, target.Member)
	})
}

// transferAndRetry transfers the leadership to target. It always returns
// [ids.ErrUnavailable], so that the request is retried on whichever node leads afterwards.
func (l *Leadership) transferAndRetry(ctx context.Context, target Member) error {
	_ = l.node.transferLeadership(ctx, target)
	return ids.ErrUnavailable.Errorf("the lead is being handed to %s", target.Name)
}

// transferLeadership holds back new proposals until target has the whole log, tells target
// to start an election, and returns once this node no longer leads.
//
// Raft's LeadershipTransfer does the same, but can stay in progress for ever if it is
// tried twice on a member that does not answer. The node would then refuse every proposal,
// in all its later terms too.
func (n *Node) transferLeadership(ctx context.Context, target Member) error {
	ctx, cancel := context.WithTimeout(ctx, n.callTimeout())
	defer cancel()
	r := n.raft.Load()
	term := r.CurrentTerm()
	if n.proposals.Acquire(ctx, maxProposals) != nil {
		return errors.New("an entry did not commit in time")
	}
	defer n.proposals.Release(maxProposals)
	for n.leads(term) && n.askReport(target).LastLogIndex < r.LastIndex() {
		if !sleep(ctx, transferPoll) {
			return errors.New("it did not catch up in time")
		}
	}
	if n.leads(term) {
		go n.transport.startElectionOn(target)
	}
	for n.leads(term) {
		if !sleep(ctx, transferPoll) {
			return errors.New("it did not stand in time")
		}
	}
	return nil
}

// transferTarget asks all members at once, and returns the first follower that reports
// itself ready: caught up, not stalled and not about to stop.
func (n *Node) transferTarget() (Member, bool) {
	servers := n.servers()
	candidates := make(chan Member, len(servers))
	for _, s := range servers {
		go func() {
			if report := n.askReport(s.Member); s.voter && report.Role == Follower && report.Problem == "" {
				candidates <- s.Member
			} else {
				candidates <- Member{}
			}
		}()
	}
	for range servers {
		if m := <-candidates; m.ID != "" {
			return m, true
		}
	}
	return Member{}, false
}
