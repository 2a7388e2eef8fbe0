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
	// pooledConns is how many idle connections Raft keeps to each member.
	pooledConns = 2
	// redialInterval is the pause before another attempt to reach a member.
	redialInterval = 50 * time.Millisecond
)

// transport wraps Raft's NetworkTransport to work around its known faults. This file has
// the connections and the outgoing requests, and inbound.go has the incoming ones.
// Both pass the gate of gate.go.
//
// It embeds the concrete type, because the raft.Transport interface lacks RequestPreVote,
// and Raft would do without pre-votes.
type transport struct {
	*raft.NetworkTransport
	node *Node
	// requests is the channel that Raft's main loop reads.
	requests chan raft.RPC
	// met carries the requests that have waited for a meeting with their leader.
	met chan raft.RPC
	// disconnects signals that an inbound connection has closed. It wakes
	// watchForDeath.
	disconnects chan struct{}
}

func newTransport(n *Node, logger hclog.Logger) *transport {
	t := &transport{node: n, requests: make(chan raft.RPC), met: make(chan raft.RPC), disconnects: make(chan struct{}, 1)}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                  streamLayer{Listener: n.network.Listener(peer.Raft), node: n, disconnects: t.disconnects},
		Logger:                  logger,
		MaxPool:                 pooledConns,
		MaxRPCsInFlight:         1, // pipelining can deadlock
		Timeout:                 transportTimeout,
		MsgpackUseNewTimeFormat: true,
	})
	t.NetworkTransport.SetHeartbeatHandler(t.receiveHeartbeat)
	n.goroutines.Go(t.receive)
	return t
}

// AppendEntries delays an error with awaitPeer, except that of a heartbeat, whose back-off
// is short. It delays an acknowledgement with holdAcknowledgement.
//
// It sends nothing once Raft has stepped down. Raft stops its heartbeats only after it has stored
// the later term, so on a stalled disk they would keep the followers from electing another leader.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if !t.node.watch.Standing().Votes() {
		return errSilenced
	}
	if !t.node.leads(req.Term) {
		return raft.ErrNotLeader
	}
	err := t.NetworkTransport.AppendEntries(id, target, req, resp)
	if err == nil {
		return t.node.holdAcknowledgement(req, resp)
	}
	if heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0; !heartbeat {
		t.awaitPeer(target, req.Term)
	}
	return err
}

// InstallSnapshot delays an error with awaitPeer.
func (t *transport) InstallSnapshot(id raft.ServerID, target raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	if !t.node.watch.Standing().Votes() {
		return errSilenced
	}
	err := t.NetworkTransport.InstallSnapshot(id, target, req, resp, data)
	if err != nil {
		t.awaitPeer(target, req.Term)
	}
	return err
}

// awaitPeer blocks until a member answers again, or until this node no longer replicates
// to it. Raft doubles its pause after each replication error, up to 10 s, and would leave
// a member that has returned behind for that long. Delaying the error keeps the pause from
// growing.
func (t *transport) awaitPeer(target raft.ServerAddress, term uint64) {
	n := t.node
	isTarget := func(s raft.Server) bool { return s.Address == target }
	for n.leads(term) && slices.ContainsFunc(n.raftServers(), isTarget) {
		if _, err := n.askTerm(peer.ParseAddress(target)); err == nil || !sleep(n.ctx, redialInterval) {
			return
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	if !t.node.mayStand() {
		return errNoVote
	}
	return retryStaleConns(func() error { return t.NetworkTransport.RequestVote(id, target, req, resp) })
}

func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if !t.node.mayStand() {
		return errNoVote
	}
	return retryStaleConns(func() error { return t.NetworkTransport.RequestPreVote(id, target, req, resp) })
}

// retryStaleConns repeats a failed call often enough to get past every pooled connection.
// A member's restart breaks them all, and each would otherwise cost a whole round of an
// election.
//
// It stops at a timeout, but a reply that times out is retried too, because Raft's decoder
// hides the cause.
func retryStaleConns(call func() error) (err error) {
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

// startElectionOn makes a voter, which may be this node, start an election at once. It
// sends Raft's TimeoutNow, the message of a leadership transfer. The candidate skips the
// pre-vote, and the others vote for it even while they still know a leader. Errors are
// ignored, since Raft's election timers still run.
func (t *transport) startElectionOn(voter Member) {
	self := t.node.self
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self.ID), Addr: []byte(self.Address())}
	_ = t.TimeoutNow(voter.ID, voter.Address(), &raft.TimeoutNowRequest{RPCHeader: header}, new(raft.TimeoutNowResponse))
}

const (
	// maxSilence is how long a member may be busy with one request. After that the sender
	// gives up on the request, and the member's receiveHeartbeat stops answering for its
	// blocked main loop.
	maxSilence = 10 * time.Second
	// minLoadRate is the slowest rate, in bytes a second, at which a member is expected to
	// load a snapshot. The wait for its reply is extended accordingly.
	minLoadRate = 4 << 20
)

// streamLayer gives Raft's transport its connections, which have passed the handshake of
// package peer.
type streamLayer struct {
	net.Listener
	node        *Node
	disconnects chan<- struct{}
}

func (s streamLayer) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &inboundConn{Conn: conn, disconnects: s.disconnects}, nil
}

func (s streamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	to := peer.ParseAddress(address)
	// A node dials itself to deliver the TimeoutNow of startElectionOn.
	if to.ID == s.node.self.ID {
		return s.node.network.Loopback(peer.Raft), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := s.node.network.Dial(ctx, to, peer.Raft)
	if err != nil {
		return nil, err
	}
	return &outboundConn{Conn: conn}, nil
}

// inboundConn is a connection on which another member sends Raft requests, one at a time.
type inboundConn struct {
	net.Conn
	disconnects chan<- struct{}
	// midRequest is true from the first byte of a request until its response is written.
	midRequest bool
}

// Read waits without limit for a request to begin, but times out if one stops halfway.
// Raft sets no deadline and reads a snapshot in its main loop, so a sender that vanished
// would block that loop, and the node would never vote again.
func (c *inboundConn) Read(into []byte) (int, error) {
	var deadline time.Time
	if c.midRequest {
		deadline = time.Now().Add(transportTimeout)
	}
	if err := c.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(into)
	if c.midRequest = true; isTimeout(err) {
		_ = c.Conn.Close() // or else Raft would go on trying to read the rest
	}
	return n, err
}

func (c *inboundConn) Write(data []byte) (int, error) {
	c.midRequest = false
	return c.Conn.Write(data)
}

// Close signals disconnects. Raft calls it when the other end has closed the connection,
// which may mean that the leader has died.
func (c *inboundConn) Close() error {
	wake(c.disconnects)
	return c.Conn.Close()
}

// outboundConn shortens Raft's deadlines, so that a request fails once the member has been
// silent for maxSilence. Raft's own deadline for a snapshot allows for a very slow link,
// so one lost reply could hold up replication to that member for an hour.
type outboundConn struct {
	net.Conn
	// deadline is the one that Raft set for the current request, and sent is how many
	// bytes of that request have been written.
	deadline time.Time
	sent     int
}

func (c *outboundConn) SetDeadline(deadline time.Time) error {
	c.deadline, c.sent = deadline, 0
	return nil
}

func (c *outboundConn) Read(into []byte) (int, error) {
	c.allow(maxSilence + time.Duration(c.sent/minLoadRate)*time.Second)
	return c.Conn.Read(into)
}

func (c *outboundConn) Write(data []byte) (int, error) {
	c.allow(maxSilence)
	c.sent += len(data)
	return c.Conn.Write(data)
}

// allow sets the deadline to wait from now, or to Raft's deadline if that is sooner.
func (c *outboundConn) allow(wait time.Duration) {
	deadline := time.Now().Add(wait)
	if c.deadline.Before(deadline) {
		deadline = c.deadline
	}
	_ = c.Conn.SetDeadline(deadline) // on a closed connection, the read or write fails too
}
