package cluster

import (
	"context"
	"time"
)

// currentFor is how far behind the leader a node's state may be and count as current.
const currentFor = 4 * time.Second

// Current reports whether the state holds all that the leader had a few seconds ago.
func (n *Node) Current() bool {
	at := n.currentAt.Load()
	return at != nil && time.Since(*at) < currentFor
}

// Sync waits until the state holds all that the leader had applied at the call.
func (n *Node) Sync(ctx context.Context) error {
	if n.raft.Load() == nil {
		return ErrEmpty
	}
	// Callers share their questions. The first may have been asked before this call.
	var leader Report
	for asked := 0; asked < 2 || !leader.Leading; asked++ {
		if asked >= 2 && !sleep(ctx, catchUpInterval) {
			return ErrNoLeader
		}
		select {
		case answer := <-n.shared.DoChan("leader", func() (any, error) { return n.askLeader(), nil }):
			leader = answer.Val.(Report)
		case <-ctx.Done():
			return ErrNoLeader
		}
	}
	for n.state.Meta().Index < leader.Applied {
		if !sleep(ctx, time.Millisecond) {
			return errBehind
		}
	}
	return nil
}

// askLeader returns the leader's report, or the zero Report if none is known.
func (n *Node) askLeader() Report {
	if leader := n.View().Leader; leader.ID != "" {
		return n.askReport(leader)
	}
	return Report{}
}

// followProgress keeps caughtUp: whether this node has applied all that a
// serving leader had applied a moment ago. Raft cannot say, since a follower
// learns the commit index only as far as its own log goes.
func (n *Node) followProgress() {
	var earlier Report
	for {
		latest := n.askLeader()
		n.noteOffset(latest)
		n.noteLag(latest)
		caughtUp := false
		for _, r := range []Report{earlier, latest} {
			if r.Leading && n.state.Meta().Index >= r.Applied {
				caughtUp = true
				n.currentAt.Store(&r.readAt)
			}
		}
		n.caughtUp.Store(caughtUp)
		earlier = latest

		pause := 50 * time.Millisecond
		if caughtUp {
			pause = 500 * time.Millisecond
		}
		if !sleep(n.ctx, pause) {
			return
		}
	}
}

// seekPeers asks who is at each of the given addresses, for as long as there is
// no leader. Members that have all moved find each other that way.
func (n *Node) seekPeers() {
	for len(n.cfg.Peers) > 0 && sleep(n.ctx, 250*time.Millisecond) {
		for _, address := range n.cfg.Peers {
			if n.View().Leader.ID == "" {
				n.network.Probe(n.ctx, address)
			}
		}
	}
}
