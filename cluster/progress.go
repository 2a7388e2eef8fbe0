package cluster

import (
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// A node counts as stalled once a write has lasted slowWrite, or once it has been
	// behind the leader for slowReplication without applying an entry.
	slowWrite       = time.Second
	slowReplication = 5 * time.Second
)

// lag is how far a node is behind the leader.
type lag struct {
	entries uint64
	// applied is the node's index, at which it has stood since the given time.
	applied uint64
	since   time.Time
}

// noteLag compares this node with a report of the leader, which may be the zero Report.
func (n *Node) noteLag(leader Report) {
	if leader.Role == Unreachable {
		return // nothing new is known
	}
	applied, logged := n.state.Meta().Index, n.raft.Load().LastIndex()
	now := &lag{applied: applied, since: time.Now()}
	// Entries that reach no majority show in the logs alone.
	now.entries = max(leader.Applied-min(applied, leader.Applied), leader.Logged-min(logged, leader.Logged))
	if now.entries == 0 {
		now = nil
	} else if before := n.lag.Load(); before != nil && before.applied == applied {
		now.since = before.since
	}
	n.lag.Store(now)
}

// stalled returns why the node makes no progress, or nil.
func (n *Node) stalled() error {
	if lasted := n.dir.Stall(); lasted >= slowWrite {
		return ids.ErrUnavailable.Errorf("the node makes no progress: a write to its disk has lasted %v; check the disk", lasted)
	}
	if lag := n.lag.Load(); lag != nil && time.Since(lag.since) >= slowReplication && lag.applied == n.state.Meta().Index {
		return ids.ErrUnavailable.Errorf("the node makes no progress: it is %d entries behind the leader and has applied none for %v; "+
			"unless it is loading a large snapshot, check the link from the leader, or else replace it",
			lag.entries, time.Since(lag.since).Round(time.Second))
	}
	return nil
}

// reportStalls logs when the node stalls and recovers, and counts the time between.
func (n *Node) reportStalls() {
	var before error
	for looked := time.Now(); sleep(n.ctx, watchInterval); {
		if before != nil {
			n.metrics.stalledSeconds.Add(time.Since(looked).Seconds())
		}
		looked = time.Now()
		now := n.stalled()
		if now != nil && before == nil {
			n.log.Warn("this node makes no progress", "err", now)
		} else if now == nil && before != nil {
			n.log.Info("this node makes progress again")
		}
		before = now
	}
}
