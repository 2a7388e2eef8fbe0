package cluster

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/witness"
	"github.com/idraft/idraft/fsm"
)

// A node that starts on a disk from before may have been put back, and cannot know it. So it
// neither votes nor stands until the others have had their say.
const (
	// introductionWait is enough for each member to call this node once. A disk that was put
	// back may not know them all, and then cannot call them itself.
	introductionWait = watchInterval + 200*time.Millisecond
	// maxStartWait bounds startWait, however long the election timeout is.
	maxStartWait = 5 * time.Second
	// never is a timeout after which nothing is meant to happen.
	never = 100 * 365 * 24 * time.Hour
)

// startWait is how long a starting node waits for members that do not answer.
func (n *Node) startWait() time.Duration { return min(3*n.callTimeout(), maxStartWait) }

// awaitStart ends the wait of a starting node after introductionWait if all members have been
// heard. Otherwise it ends it after startWait, so that an ordinary majority can start without
// the rest.
func (n *Node) awaitStart() {
	if !sleep(n.ctx, introductionWait) {
		return
	}
	n.watch.introduced.Store(true)
	n.endStartIfAllHeard()
	if sleep(n.ctx, n.startWait()-introductionWait) {
		n.watch.EndStart(nil)
	}
}

func (n *Node) endStartIfAllHeard() {
	if !n.watch.Standing().Starting || !n.watch.introduced.Load() {
		return
	}
	var others []MemberID
	for _, s := range n.raftServers() {
		if s.ID != n.self.ID {
			others = append(others, s.ID)
		}
	}
	n.watch.EndStart(others)
}

// isOnlyVoter reports whether the stored configuration lets this node elect itself. It would
// send no request for that, so the gate could not hold it back.
func (n *Node) isOnlyVoter() (bool, error) {
	servers, err := n.dir.Servers()
	voters, votes := 0, false
	for _, s := range servers {
		if s.Suffrage == raft.Voter {
			voters, votes = voters+1, votes || s.ID == n.self.ID
		}
	}
	return voters == 1 && votes, err
}

// releaseOnlyVoter gives Raft its real timeouts once the node may stand. If it then knows no
// leader, it stands at once.
func (n *Node) releaseOnlyVoter(r *raft.Raft) {
	for !n.mayStand() {
		if !sleep(n.ctx, catchUpInterval) {
			return
		}
	}
	config := r.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = n.cfg.ElectionTimeout, n.cfg.ElectionTimeout
	if err := r.ReloadConfig(config); err != nil {
		n.stop(err)
	}
}

// observeProvenCommits tells the Witness what the log proves to be committed beyond what was
// stored before a crash: all but its last entry with commands; see [Leadership.Commit].
func (n *Node) observeProvenCommits(r *raft.Raft) {
	known, seen := n.watch.Committed().Index, 0
	for index := r.LastIndex(); index > known; index-- {
		entry := n.dir.Entry(index)
		if entry == nil {
			return
		}
		if !fsm.HasCommands(entry) {
			continue
		}
		if seen++; seen == 2 {
			n.watch.Observe(witness.Log{Committed: n.dir.Runs(known+1, index)})
			return
		}
	}
}
