package cluster

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
)

const (
	// maxSilence is how long a member may be busy with one request. After that the
	// sender gives up, and the member no longer answers heartbeats on Raft's behalf.
	maxSilence = 10 * time.Second
	// minLoadRate, in bytes a second, adds the time to load a snapshot to the wait for its reply.
	minLoadRate = 4 << 20
)

// streamLayer gives Raft's transport its connections.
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
	return &inboundConn{Conn: conn, hangups: s.hangups}, nil
}

func (s streamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	to := peer.MemberAt(address)
	if to.ID == s.node.self.ID {
		return s.node.network.Loop(peer.Raft), nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := s.node.network.Dial(ctx, to, peer.Raft)
	if err != nil {
		return nil, err
	}
	return &outboundConn{Conn: conn}, nil
}

// inboundConn carries a member's requests, one at a time.
type inboundConn struct {
	net.Conn
	hangups chan<- struct{}
	// midRequest holds from a request's first byte to its response.
	midRequest bool
}

// Read gives up on a request that stops halfway. Raft sets no deadline, and reads a
// snapshot in its main loop, so a sender that vanished would keep it from ever voting.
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
		_ = c.Conn.Close() // Raft would try again to read the rest
	}
	return n, err
}

func (c *inboundConn) Write(data []byte) (int, error) {
	c.midRequest = false
	return c.Conn.Write(data)
}

// Close is called by Raft when the other end has hung up.
func (c *inboundConn) Close() error {
	select {
	case c.hangups <- struct{}{}:
	default:
	}
	return c.Conn.Close()
}

// outboundConn gives up on a member that is silent. Raft's own deadline for a snapshot
// allows for a very slow link, so one lost reply could hold up a member for an hour.
type outboundConn struct {
	net.Conn
	// deadline is Raft's for the current request, of which sent bytes have been written.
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

func (c *outboundConn) allow(wait time.Duration) {
	deadline := time.Now().Add(wait)
	if c.deadline.Before(deadline) {
		deadline = c.deadline
	}
	_ = c.Conn.SetDeadline(deadline) // on a closed connection, the read or write fails too
}
