package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

const (
	handoverPoll = time.Millisecond
	// maxProposals is more than are ever in flight. A handover takes the places of all.
	maxProposals = 64
)

// Leave prepares the node to stop: it reports itself unready and, if it leads,
// hands the lead to another member. It returns once that member is known to
// lead, or if none can.
func (n *Node) Leave(ctx context.Context) {
	n.leaving.Store(true)
	r := n.raft.Load()
	if r == nil || r.State() != raft.Leader {
		return
	}
	for r.State() == raft.Leader && ctx.Err() == nil {
		heir, ok := n.heir()
		if !ok {
			return
		}
		if err := n.handOver(ctx, heir); err != nil {
			n.log.Warn("handover failed", "to", heir.Name, "err", err)
			sleep(ctx, redialInterval)
		}
	}
	// An election is not over until this node has voted.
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

// handOver holds back proposals until heir has the whole log, tells it to stand, and
// returns once this node has lost the lead.
//
// Raft's own transfer does the same, but can stay in progress for good if it is tried
// twice on a member that does not answer. The node would then refuse every proposal,
// in all its later terms too.
func (n *Node) handOver(ctx context.Context, heir Member) error {
	ctx, cancel := context.WithTimeout(ctx, n.callTimeout())
	defer cancel()
	r := n.raft.Load()
	term := r.CurrentTerm()
	if n.proposals.Acquire(ctx, maxProposals) != nil {
		return errors.New("an entry did not commit in time")
	}
	defer n.proposals.Release(maxProposals)
	for n.leads(term) && n.askReport(heir).Logged < r.LastIndex() {
		if !sleep(ctx, handoverPoll) {
			return errors.New("it did not catch up in time")
		}
	}
	if n.leads(term) {
		go n.transport.startElectionOn(heir)
	}
	for n.leads(term) {
		if !sleep(ctx, handoverPoll) {
			return errors.New("it did not stand in time")
		}
	}
	return nil
}

// heir returns the first voter to say that it is caught up and staying.
func (n *Node) heir() (Member, bool) {
	seats := n.seats()
	candidates := make(chan Member, len(seats))
	for _, s := range seats {
		go func() {
			if report := n.askReport(s.Member); s.voter && report.Role == Follower && report.Problem == "" {
				candidates <- s.Member
			} else {
				candidates <- Member{}
			}
		}()
	}
	for range seats {
		if m := <-candidates; m.ID != "" {
			return m, true
		}
	}
	return Member{}, false
}
