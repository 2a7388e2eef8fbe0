package cluster

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
)

const (
	transportTimeout = 2 * time.Second
	pooledConns      = 2
	redialInterval   = 50 * time.Millisecond
)

// transport is Raft's TCP transport with its traps removed. It embeds the
// concrete type, since the interface would hide pre-vote.
type transport struct {
	*raft.NetworkTransport
	node *Node
	// requests leads to Raft's main loop.
	requests chan raft.RPC
	// hangups hints that a member has closed a connection.
	hangups chan struct{}
}

func newTransport(n *Node, logger hclog.Logger) *transport {
	t := &transport{node: n, requests: make(chan raft.RPC), hangups: make(chan struct{}, 1)}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                  streamLayer{Listener: n.network.Listener(peer.Raft), node: n, hangups: t.hangups},
		Logger:                  logger,
		MaxPool:                 pooledConns,
		MaxRPCsInFlight:         1, // pipelining can deadlock
		Timeout:                 transportTimeout,
		MsgpackUseNewTimeFormat: true,
	})
	t.NetworkTransport.SetHeartbeatHandler(t.receiveHeartbeat)
	n.workers.Go(t.receive)
	return t
}

func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	err := t.NetworkTransport.AppendEntries(id, target, req, resp)
	if heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0; err != nil && !heartbeat {
		t.awaitPeer(target, req.Term)
	}
	return err
}

func (t *transport) InstallSnapshot(id raft.ServerID, target raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	err := t.NetworkTransport.InstallSnapshot(id, target, req, resp, data)
	if err != nil {
		t.awaitPeer(target, req.Term)
	}
	return err
}

// awaitPeer holds back a replication error until the member answers again.
// Raft doubles its pause after each error, up to 10 s, and would leave a member
// that has returned behind for that long.
func (t *transport) awaitPeer(target raft.ServerAddress, term uint64) {
	n := t.node
	isTarget := func(s raft.Server) bool { return s.Address == target }
	for n.leads(term) && slices.ContainsFunc(n.servers(), isTarget) {
		if _, err := n.askTerm(peer.MemberAt(target)); err == nil || !sleep(n.ctx, redialInterval) {
			return
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return onLiveConn(func() error { return t.NetworkTransport.RequestVote(id, target, req, resp) })
}

func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return onLiveConn(func() error { return t.NetworkTransport.RequestPreVote(id, target, req, resp) })
}

// onLiveConn repeats a call past pooled connections that a member's restart has
// broken, each of which would cost a whole round of an election. It also repeats one
// whose reply has timed out, since Raft's decoder hides that cause.
func onLiveConn(call func() error) (err error) {
	for range pooledConns + 1 {
		if err = call(); err == nil || isTimeout(err) {
			break
		}
	}
	return err
}

func isTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// startElectionOn makes a voter, which may be this node, stand for election now. It
// sends the message with which a leader hands over.
func (t *transport) startElectionOn(voter Member) {
	self := t.node.self
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self.ID), Addr: []byte(self.Address())}
	_ = t.TimeoutNow(voter.ID, voter.Address(), &raft.TimeoutNowRequest{RPCHeader: header}, new(raft.TimeoutNowResponse)) // the timers still run
}
