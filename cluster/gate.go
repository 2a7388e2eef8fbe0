package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/cluster/internal/peer"
)

// The gate applies the Witness's verdicts to Raft, which knows nothing of them. To Raft, a
// refused request is one that the network has lost.
var (
	errNoVote    = errors.New("no vote: this member is starting, rewound or halted, or the candidate lacks a committed entry")
	errNotLeader = errors.New("this member does not follow: it is halted, or the leader has not proved its majority")
	errSilenced  = errors.New("this member is rewound or halted, and sends no entries")
)

// mayStand reports whether this node may ask for votes.
func (n *Node) mayStand() bool {
	// Raft may ask before startRaft has stored it, and the node is still starting then.
	return n.watch.Standing().Votes() && n.watch.MayElect(n.lastEntry())
}

// mayFollow reports whether a request from the leader of a term may go to Raft now.
func (n *Node) mayFollow(from raft.RPCHeader, term uint64) bool {
	standing := n.watch.Standing()
	switch r := n.raft.Load(); {
	case standing.Halt != nil:
		return false
	case r != nil && term < r.CurrentTerm():
		return true // Raft rejects it, and so tells the sender of the later term
	}
	// The epoch must be stored before any of its entries, or a restart would take those for
	// entries that the resume had left out.
	return *n.watch.savedEpoch.Load() == standing.Epoch && n.watch.MayFollow(n.processOf(Member{ID: MemberID(from.ID)}), term)
}

// meetLeader exchanges statements with the leader of a term, and reports whether its requests
// may then go to Raft.
//
// Invariant: a node compares histories with a leader before it takes any entry of that
// leader's term. Raft would overwrite the evidence that they differ.
func (n *Node) meetLeader(from raft.RPCHeader, term uint64) bool {
	leader, standing := peer.ParseAddress(raft.ServerAddress(from.Addr)), n.watch.Standing()
	if standing.Halt != nil {
		return false
	}
	if n.processOf(leader).Boot != "" {
		_, err, _ := n.sharedCalls.Do(fmt.Sprint("meet ", leader.ID, term), func() (any, error) {
			return n.exchange(leader, !standing.Votes(), n.callTimeout())
		})
		if err != nil {
			return false
		}
	}
	if *n.watch.savedEpoch.Load() != n.watch.Standing().Epoch && n.save() != nil {
		return false
	}
	return n.mayFollow(from, term)
}

// answersTerm reports whether this node may count in the quorum round of a leader.
func (n *Node) answersTerm(leader Member) bool {
	if !n.watch.HasHeard(n.processOf(leader)) {
		_, _ = n.exchange(leader, false, n.callTimeout())
	}
	return n.watch.Standing().Counts() && n.watch.HasHeard(n.processOf(leader))
}

// haltIfOverwrites halts the cluster and reports true if an append contradicts an entry that
// cannot be wrong: one that is committed, or one of the same term and index.
func (n *Node) haltIfOverwrites(req *raft.AppendEntriesRequest) bool {
	r := n.raft.Load()
	if len(req.Entries) == 0 || req.Entries[0].Index > r.LastIndex() {
		return false
	}
	// The term is read last, so it is at least that in which these entries were committed. A
	// leader of an earlier term may rightly lack them.
	committed := max(r.CommitIndex(), n.watch.Committed().Index)
	if req.Term < r.CurrentTerm() {
		return false
	}
	leader := peer.ParseAddress(raft.ServerAddress(req.Addr)).Name
	for _, entry := range req.Entries {
		switch own := n.dir.Entry(entry.Index); {
		case own == nil:
		case own.Term != entry.Term && entry.Index > committed:
			return false // Raft cuts the log here
		case own.Term != entry.Term:
			n.watch.Halt(fmt.Sprintf("%s, the leader of term %d, would overwrite log entry %d, which %s knows to be committed", leader, req.Term, entry.Index, n.self.Name))
			return true
		case own.Type != entry.Type || !bytes.Equal(own.Data, entry.Data):
			n.watch.Halt(fmt.Sprintf("log entry %d of term %d differs between %s and %s", entry.Index, entry.Term, leader, n.self.Name))
			return true
		}
	}
	return false
}

// admit passes on the requests that the Witness allows, and refuses the others. It never
// waits for the network: a request that needs a meeting comes back on t.met.
func (t *transport) admit(rpc raft.RPC) {
	n := t.node
	mayVoteFor := func(term, index uint64) bool { return n.watch.MayElect(disk.Position{Term: term, Index: index}) }
	allowed := true
	switch req := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		if !n.mayFollow(req.RPCHeader, req.Term) {
			go t.admitAfterMeeting(rpc, req.RPCHeader, req.Term)
			return
		}
	case *raft.InstallSnapshotRequest:
		// A snapshot replaces the log without a look at its entries, so the histories are
		// compared afresh.
		go t.admitAfterMeeting(rpc, req.RPCHeader, req.Term)
		return
	case *raft.RequestPreVoteRequest:
		allowed = mayVoteFor(req.LastLogTerm, req.LastLogIndex)
	case *raft.RequestVoteRequest:
		allowed = mayVoteFor(req.LastLogTerm, req.LastLogIndex)
	case *raft.TimeoutNowRequest:
		allowed = n.mayStand()
	}
	if allowed {
		t.correct(rpc)
	} else {
		rpc.Respond(nil, errNoVote)
	}
}

func (t *transport) admitAfterMeeting(rpc raft.RPC, from raft.RPCHeader, term uint64) {
	if !t.node.meetLeader(from, term) {
		if rpc.Reader != nil {
			_, _ = io.Copy(io.Discard, rpc.Reader) // so that the connection can carry the refusal
		}
		rpc.Respond(nil, errNotLeader)
		return
	}
	select {
	case t.met <- rpc:
	case <-t.node.ctx.Done():
	}
}
