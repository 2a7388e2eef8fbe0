package cluster

import (
	"slices"

	"github.com/hashicorp/raft"
)

// overlappedLog is the log as Raft sees it. Raft sends an entry only after the leader's store
// has returned, so a commit would wait for two synced writes in a row. overlappedLog returns at
// once, and the leader writes while its followers do (section 10.2.1 of the Raft thesis).
//
// Raft then counts the leader's copy too early. But it needs another voter's copy too, and learns
// of that only from an acknowledgement, which holdAcknowledgement keeps back.
//
// Invariant: Raft's commit index never passes what this node has synced. So whatever follows
// from that index is as true as without the overlap: what is applied, put in a snapshot, sent to
// the followers as committed, or stated to the Witness. Only the end of the log runs ahead of the
// disk, and nobody takes an uncommitted entry for one that will stay.
type overlappedLog struct {
	raft.LogStore
	node *Node
}

func (l overlappedLog) StoreLogs(logs []*raft.Log) error {
	if !l.mayOverlap(logs) {
		return l.LogStore.StoreLogs(logs)
	}
	l.node.dir.StartAppend(logs)
	return nil
}

// mayOverlap reports whether logs are commands that this node appends as leader, and that cannot
// commit without an acknowledgement. It runs in Raft's main loop, so neither the role nor the
// voters change meanwhile. A later change of the voters is an append, and so waits for this one.
func (l overlappedLog) mayOverlap(logs []*raft.Log) bool {
	n := l.node
	isOtherVoter := func(s raft.Server) bool { return s.Suffrage == raft.Voter && s.ID != n.self.ID }
	return n.leads(logs[0].Term) &&
		!slices.ContainsFunc(logs, func(log *raft.Log) bool { return log.Type != raft.LogCommand }) &&
		slices.ContainsFunc(n.raftServers(), isOtherVoter)
}

// holdAcknowledgement waits until this node has synced the entries that a member has acknowledged.
// Heartbeats carry none, so a leader with a slow disk stays in touch with its followers.
func (n *Node) holdAcknowledgement(req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if !resp.Success || len(req.Entries) == 0 {
		return nil
	}
	return n.dir.AwaitSynced(req.Entries[len(req.Entries)-1].Index)
}
