package cluster

import (
	"context"
	"errors"
	"io"
	"net"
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
	// hangups hints that a member has closed a connection.
	hangups chan struct{}
}

func newTransport(n *Node, logger hclog.Logger) *transport {
	hangups := make(chan struct{}, 1)
	return &transport{node: n, hangups: hangups, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                  streamLayer{Listener: n.network.Listener(peer.Raft), node: n, hangups: hangups},
		Logger:                  logger,
		MaxPool:                 pooledConns,
		MaxRPCsInFlight:         1, // pipelining can deadlock
		Timeout:                 transportTimeout,
		MsgpackUseNewTimeFormat: true,
	})}
}

// SetHeartbeatHandler turns off the fast path, which changes the term beside
// Raft's main loop. A deposed leader could then log an entry of its own under
// the new term, in place of one that was committed.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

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
// broken, each of which would cost a whole round of an election.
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

// campaign makes this node stand for election now, by the message with which a
// leader hands over. If it fails, the timers still run.
func (t *transport) campaign() {
	self := t.node.self
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self.ID), Addr: []byte(self.Address())}
	_ = t.TimeoutNow(self.ID, self.Address(), &raft.TimeoutNowRequest{RPCHeader: header}, new(raft.TimeoutNowResponse))
}

type streamLayer struct {
	net.Listener
	node    *Node
	hangups chan<- struct{}
}

func (s streamLayer) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return watchedConn{Conn: conn, hangups: s.hangups}, nil
}

func (s streamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	to := peer.MemberAt(address)
	if to.ID == s.node.self.ID {
		return s.node.network.Loop(peer.Raft), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.node.network.Dial(ctx, to, peer.Raft)
}

// watchedConn is an inbound connection, which Raft closes when the other end has.
type watchedConn struct {
	net.Conn
	hangups chan<- struct{}
}

func (c watchedConn) Close() error {
	select {
	case c.hangups <- struct{}{}:
	default:
	}
	return c.Conn.Close()
}
