package cluster

import (
	"encoding/json"
	"fmt"

	"github.com/idraft/idraft/cluster/internal/witness"
)

// checkNotCopy calls this member's old address, if the node has started at a new one. If the
// member still answers there, this node is a copy, and stops. That no longer holds once it has
// a leader: the cluster has then taken it for the member, and turns the other one away.
func (n *Node) checkNotCopy() {
	old := n.configuredAddress(n.self.ID)
	if old != "" && old != n.self.PeerAddress && n.network.IsCopy(n.dir.Identity().Cluster, old) && n.View().Leader.ID == "" {
		n.stopAsCopy(old)
	}
}

// watchOldAddress repeats checkNotCopy for as long as the node has found no leader, in case
// the original was out of reach at first.
func (n *Node) watchOldAddress() {
	for sleep(n.ctx, watchInterval) && n.View().Leader.ID == "" {
		n.checkNotCopy()
	}
}

// lastWord is the statement of a node that a member is turning away.
func (n *Node) lastWord() []byte {
	word, _ := json.Marshal(n.watch.Tell("", n.observe())) // it has no value that could fail
	return word
}

func (n *Node) hearLastWord(from Member, word []byte) {
	var s witness.Statement
	if json.Unmarshal(word, &s) == nil {
		n.noteMembers()
		n.observe()
		n.watch.HearTurnedAway(witness.Process{Member: from.ID, Name: from.Name}, from.PeerAddress, s)
	}
}

// stopAsCopy stops the node, and keeps it from ever starting on this directory again. If it
// could, it would take the original's place whenever that was down.
func (n *Node) stopAsCopy(original string) {
	n.watch.MarkCopy(original)
	_ = n.save() // an error has already stopped the node
	n.stop(n.errCopy(original))
}

func (n *Node) errCopy(original string) error {
	return fmt.Errorf("data directory %s is a copy of member %s, which was found running at %s; two of them would issue the same IDs, "+
		"so this one will never start again. Keep it if `idraft status` shows a halt or no leader, since it may be the newer of the two; otherwise delete it. "+
		"For a staging cluster, run `idraft snapshot save` and restore that onto empty nodes; "+
		"to move the member here, start this node empty and run `idraft member replace`",
		n.cfg.Dir.Name(), n.self.ID, original)
}
