package cluster

import (
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
)

// Consumer returns the channel from which Raft's main loop reads requests.
func (t *transport) Consumer() <-chan raft.RPC { return t.requests }

// receive passes requests from the network to Raft's main loop, one at a time, until the
// node stops.
func (t *transport) receive() {
	for {
		select {
		case <-t.node.ctx.Done():
			return
		case rpc := <-t.NetworkTransport.Consumer():
			t.admit(rpc)
		case rpc := <-t.met:
			t.correct(rpc)
		}
	}
}

// correct delivers a request, after correcting it with the functions in this file. In a few
// cases the Raft library rejects a request that the protocol accepts, and the sender then
// repeats it for ever.
func (t *transport) correct(rpc raft.RPC) {
	n := t.node
	switch req := rpc.Command.(type) {
	case *raft.InstallSnapshotRequest:
		t.installSnapshotIfNeeded(rpc, req)
		return
	case *raft.AppendEntriesRequest:
		if adjustAppend(req, n.dir.SnapshotEnd()); n.haltIfOverwrites(req) {
			rpc.Respond(nil, errNotLeader)
			return
		}
	case *raft.RequestPreVoteRequest:
		n.acceptUnknownCandidate(&req.RPCHeader, disk.Position{Term: req.LastLogTerm, Index: req.LastLogIndex})
	case *raft.RequestVoteRequest:
		n.acceptUnknownCandidate(&req.RPCHeader, disk.Position{Term: req.LastLogTerm, Index: req.LastLogIndex})
	}
	t.deliver(rpc)
}

// deliver hands a request to Raft's main loop, unless the node stops first.
func (t *transport) deliver(rpc raft.RPC) {
	select {
	case t.requests <- rpc:
	case <-t.node.ctx.Done():
	}
}

// call delivers a request and waits for Raft's response.
func (t *transport) call(command any, data io.Reader) raft.RPCResponse {
	responses := make(chan raft.RPCResponse, 1)
	t.deliver(raft.RPC{Command: command, Reader: data, RespChan: responses})
	select {
	case response := <-responses:
		return response
	case <-t.node.ctx.Done():
		return raft.RPCResponse{Error: errStopping}
	}
}

// adjustAppend corrects an append for a follower whose snapshot ends at the given entry.
//
// Raft looks for an append's previous entry only in the log, so it rejects an append whose
// previous entry is in the snapshot. The leader then sends the snapshot, then the same
// append, and so on for ever. But a snapshot holds only committed entries, which every
// later leader has too, so the part of the append that the snapshot covers is known to
// match. adjustAppend removes that part, and with it the check of the previous entry. Raft
// still rejects an append from the leader of an earlier term.
func adjustAppend(req *raft.AppendEntriesRequest, snapshot disk.Position) {
	// Raft would commit the follower's log up to the leader's commit index, even beyond
	// the entries that this request shows to match.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
	if req.PrevLogEntry > snapshot.Index {
		return
	}
	covered := min(snapshot.Index-req.PrevLogEntry, uint64(len(req.Entries)))
	last := disk.Position{Term: req.PrevLogTerm, Index: req.PrevLogEntry}
	if covered > 0 {
		last = disk.Position{Term: req.Entries[covered-1].Term, Index: req.Entries[covered-1].Index}
	}
	if last.Index == snapshot.Index && last != snapshot {
		return // the sender's log conflicts with the snapshot, so Raft's check must stay
	}
	req.PrevLogEntry, req.PrevLogTerm, req.Entries = 0, 0, req.Entries[covered:]
}

// installSnapshotIfNeeded acknowledges a snapshot without installing it if the follower
// already has its last entry, as happens after a lost reply or a long delay. Raft would
// install it, and roll back the state and the configuration. To find out, it gives Raft an
// empty append that follows that entry, which succeeds only if the follower has it.
//
// If the snapshot is needed, it returns only when Raft has installed it, so that the next
// request is adjusted to the new snapshot.
func (t *transport) installSnapshotIfNeeded(rpc raft.RPC, req *raft.InstallSnapshotRequest) {
	probe := &raft.AppendEntriesRequest{
		RPCHeader: req.RPCHeader, Term: req.Term,
		PrevLogEntry: req.LastLogIndex, PrevLogTerm: req.LastLogTerm, LeaderCommitIndex: req.LastLogIndex,
	}
	adjustAppend(probe, t.node.dir.SnapshotEnd())
	if held, ok := t.call(probe, nil).Response.(*raft.AppendEntriesResponse); ok && held.Success {
		go func() {
			_, err := io.Copy(io.Discard, rpc.Reader)
			rpc.Respond(&raft.InstallSnapshotResponse{Term: held.Term, Success: true}, err)
		}()
		return
	}
	// If the node is stopping, Raft may still be reading the snapshot, and a response
	// would make the transport read from the same connection.
	if response := t.call(req, rpc.Reader); t.node.ctx.Err() == nil {
		rpc.RespChan <- response
	}
}

// acceptUnknownCandidate lets this node vote for a candidate whose log is ahead of its
// own, even if its configuration does not list the candidate as a voter.
//
// Raft refuses such a candidate, but the entry that made it a voter may be one that this
// node lacks. If both are needed for a majority, nobody could be elected. The protocol
// lets a node vote for anyone, so the ID in the request's header is replaced with that of
// a known voter. Raft uses that ID only for this check, and records the vote by address.
func (n *Node) acceptUnknownCandidate(candidate *raft.RPCHeader, last disk.Position) {
	servers := n.raftServers()
	i := slices.IndexFunc(servers, func(s raft.Server) bool { return s.Suffrage == raft.Voter })
	if i >= 0 && last.Compare(n.lastEntry()) > 0 {
		candidate.ID = []byte(servers[i].ID)
	}
}

// SetHeartbeatHandler does nothing, which turns off Raft's heartbeat fast path. That path
// changes the term concurrently with the main loop. A deposed leader could then log an
// entry of its own under the new term, in place of a committed one, and so lose a mark.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// receiveHeartbeat passes a heartbeat to Raft's main loop. If that loop is busy, it
// acknowledges a heartbeat of the current term itself, for up to maxSilence, and changes
// no state. Otherwise a leader would step down whenever its followers' disks are slow, and
// the election would need those same disks.
//
// This is safe because heartbeats prove nothing to [Leadership.Confirm], and commit nothing.
func (t *transport) receiveHeartbeat(rpc raft.RPC) {
	req, _ := rpc.Command.(*raft.AppendEntriesRequest)
	if !t.node.mayFollow(req.RPCHeader, req.Term) && !t.node.meetLeader(req.RPCHeader, req.Term) {
		rpc.Respond(nil, errNotLeader)
		return
	}
	select {
	case t.requests <- rpc:
		return
	default:
	}
	if r := t.node.raft.Load(); r != nil && r.State() == raft.Follower && r.CurrentTerm() == req.Term && time.Since(r.LastContact()) < maxSilence {
		rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, Success: true}, nil)
		return
	}
	t.deliver(rpc)
}
