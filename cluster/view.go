package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
)

// recheckInterval is how often Raft is asked who leads, should a hint be lost.
const recheckInterval = 100 * time.Millisecond

// View is who the node believes to lead. It is a hint for routing, and nothing
// may be served on the strength of it.
type View struct {
	// Leader is zero if none is known.
	Leader Member
	// Context ends when the view is replaced.
	Context context.Context

	term uint64
	end  context.CancelFunc
}

func newView(leader Member) *View {
	ctx, end := context.WithCancel(context.Background())
	return &View{Leader: leader, Context: ctx, end: end}
}

// View returns the current view.
func (n *Node) View() *View { return n.view.Load() }

func (n *Node) watchLeader(r *raft.Raft) {
	hints := make(chan raft.Observation, 1)
	r.RegisterObserver(raft.NewObserver(hints, false, func(o *raft.Observation) bool {
		_, isLeader := o.Data.(raft.LeaderObservation)
		return isLeader
	}))
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for {
		address, _ := r.LeaderWithID()
		leader, term := peer.MemberAt(address), r.CurrentTerm()
		if later := n.laterLeader.Load(); later != nil && uint64(later.Term) > term {
			leader, term = later.Member, uint64(later.Term)
		}
		n.setView(leader, term)
		select {
		case <-hints:
		case <-ticker.C:
		case <-n.ctx.Done():
			n.setView(Member{}, 0)
			return
		}
	}
}

func (n *Node) setView(leader Member, term uint64) {
	old := n.View()
	if leader == old.Leader && (term == old.term || leader.ID == "") {
		return
	}
	next := newView(leader)
	next.term = term
	n.view.Store(next)
	old.end()
	if leader.ID != "" {
		n.metrics.leaderChanges.Inc()
		n.log.Info("new leader", "leader", leader.Name, "term", term)
	} else if !n.leaving.Load() && n.ctx.Err() == nil {
		n.log.Warn("lost the leader", "was", old.Leader.Name)
	}
}
