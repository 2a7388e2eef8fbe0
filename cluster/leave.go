package cluster

import (
	"context"

	"github.com/hashicorp/raft"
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
		if err := await(ctx, r.LeadershipTransferToServer(heir.ID, heir.Address())); err != nil {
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

// heir returns the first voter to say that it is caught up and staying. A
// transfer to any other can leave the cluster stuck.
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
