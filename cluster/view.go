package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
)

// recheckInterval is how often Raft is asked for the leader, in case a notification was
// dropped.
const recheckInterval = 100 * time.Millisecond

// View says which member this node believes to be the leader. It may be out of date, so it
// is good for routing requests, but is never proof of leadership.
type View struct {
	// Leader is zero if none is known.
	Leader Member
	// Context ends when the leader or its term changes, and a new View replaces this one.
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

// watchLeader keeps the view up to date until the node stops. Raft drops notifications, so
// each is only a hint to read the leader again.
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
		leader, term := peer.ParseAddress(address), r.CurrentTerm()
		// While Raft is blocked on the disk, handleDiskStalls may know of a newer leader.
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

// setView replaces the view if it has changed. Ending the old view also ends this node's
// Leadership, if it had one.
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

// discoverPeers probes the addresses in [Config.Peers] whenever no leader is known. If all
// members have moved, Raft's configuration holds only their old addresses, and the probes'
// handshakes tell them the new ones.
func (n *Node) discoverPeers() {
	for len(n.cfg.Peers) > 0 && sleep(n.ctx, 250*time.Millisecond) {
		for _, address := range n.cfg.Peers {
			if n.View().Leader.ID == "" {
				n.network.Probe(n.ctx, address)
			}
		}
	}
}
