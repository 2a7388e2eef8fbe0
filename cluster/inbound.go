package cluster

import (
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
)

// In a few cases the Raft library turns down a request that the protocol accepts,
// and the sender then repeats it for ever. The transport therefore passes each
// request through the functions below on its way to Raft's main loop.

// Consumer yields the requests for Raft's main loop.
func (t *transport) Consumer() <-chan raft.RPC { return t.requests }

// receive adjusts and delivers requests until the node stops.
func (t *transport) receive() {
	n := t.node
	for {
		select {
		case <-n.ctx.Done():
			return
		case rpc := <-t.NetworkTransport.Consumer():
			switch req := rpc.Command.(type) {
			case *raft.InstallSnapshotRequest:
				t.installUnlessHeld(rpc, req)
				continue
			case *raft.AppendEntriesRequest:
				adjustAppend(req, n.dir.SnapshotEnd())
			case *raft.RequestPreVoteRequest:
				n.recognizeCandidate(&req.RPCHeader, disk.Position{Term: req.LastLogTerm, Index: req.LastLogIndex})
			case *raft.RequestVoteRequest:
				n.recognizeCandidate(&req.RPCHeader, disk.Position{Term: req.LastLogTerm, Index: req.LastLogIndex})
			}
			t.deliver(rpc)
		}
	}
}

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

// adjustAppend makes an append acceptable that begins within the follower's snapshot.
//
// Raft looks for an append's previous entry in the log alone, so it rejects one that
// only the snapshot holds. The leader then sends the snapshot, then the same append,
// and so on. A snapshot holds only committed entries, which every later leader has
// too. So that part of the append is known to match, and is left out with its check.
// Raft still rejects a leader of an earlier term.
func adjustAppend(req *raft.AppendEntriesRequest, snapshot disk.Position) {
	// Raft would commit its log beyond what this request has shown to match.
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
		return // the sender has another history, which Raft must not take for this one
	}
	req.PrevLogEntry, req.PrevLogTerm, req.Entries = 0, 0, req.Entries[covered:]
}

// installUnlessHeld acknowledges a snapshot without installing it if the follower has
// its last entry already, as after a lost reply or a long delay. Raft would take the
// state and the list of members back to it.
//
// It returns only once Raft has done, so that the next request is adjusted to the
// snapshot that the follower then has.
func (t *transport) installUnlessHeld(rpc raft.RPC, req *raft.InstallSnapshotRequest) {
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
	// If the node is stopping, Raft may still be reading, and a response would start a second reader.
	if response := t.call(req, rpc.Reader); t.node.ctx.Err() == nil {
		rpc.RespChan <- response
	}
}

// recognizeCandidate lets a candidate whose log is ahead of this node's pass for a voter.
//
// Raft refuses a candidate that is no voter in this node's configuration, but the entry
// that made it one may be among those that this node lacks. If the two are needed for a
// majority, nobody could then be elected. The protocol lets a node vote for anyone, and
// Raft uses the header's ID for that check alone: it records the vote by address.
func (n *Node) recognizeCandidate(candidate *raft.RPCHeader, last disk.Position) {
	servers := n.servers()
	i := slices.IndexFunc(servers, func(s raft.Server) bool { return s.Suffrage == raft.Voter })
	if i >= 0 && last.Compare(n.lastEntry()) > 0 {
		candidate.ID = []byte(servers[i].ID)
	}
}

// SetHeartbeatHandler does without Raft's fast path, which changes the term beside the
// main loop. A deposed leader could then log an entry of its own under the new term, in
// place of one that was committed.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// receiveHeartbeat answers for Raft while its main loop is busy, and changes nothing.
// A leader would otherwise step down whenever its followers' disks are slow, and the
// election would need those same disks. Nothing is served on the strength of a heartbeat.
func (t *transport) receiveHeartbeat(rpc raft.RPC) {
	select {
	case t.requests <- rpc:
		return
	default:
	}
	req, _ := rpc.Command.(*raft.AppendEntriesRequest)
	if r := t.node.raft.Load(); r != nil && r.State() == raft.Follower && r.CurrentTerm() == req.Term && time.Since(r.LastContact()) < maxSilence {
		rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, Success: true}, nil)
		return
	}
	t.deliver(rpc)
}
