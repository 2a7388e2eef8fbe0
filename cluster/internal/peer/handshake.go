package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

const handshakeTimeout = 2 * time.Second

// hello opens a connection, as JSON in one frame.
type hello struct {
	Protocol Protocol      `json:"protocol"`
	Cluster  string        `json:"cluster"`
	From     Member        `json:"from"`
	To       raft.ServerID `json:"to"`
}

// welcome answers a hello.
type welcome struct {
	Refusal string `json:"refusal,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Member  Member `json:"member,omitzero"`
}

// Dial connects to a member: where it last said it is, or else where to says.
func (n *Network) Dial(ctx context.Context, to Member, protocol Protocol) (net.Conn, error) {
	n.mu.Lock()
	heard := n.heard[to.ID]
	n.mu.Unlock()
	if heard != "" && heard != to.PeerAddress {
		conn, err := n.dial(ctx, heard, to.ID, protocol)
		if err == nil {
			return conn, nil
		}
		if ctx.Err() != nil { // let the other address have the next turn
			n.hear(to)
			return nil, err
		}
	}
	return n.dial(ctx, to.PeerAddress, to.ID, protocol)
}

// Probe lets this node and whichever member is at address learn where the other is.
func (n *Network) Probe(ctx context.Context, address string) {
	if conn, err := n.dial(ctx, address, "", probe); err == nil {
		_ = conn.Close()
	}
}

func (n *Network) dial(ctx context.Context, address string, to raft.ServerID, protocol Protocol) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	raw, err := n.dialer(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := n.own(raw, func() {})
	if n.credentials != nil {
		host, _, _ := net.SplitHostPort(address)
		conn = secured{tls.Client(conn, n.credentials.PeerClient(host)), conn}
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = n.introduce(conn, hello{Protocol: protocol, Cluster: n.Cluster(), From: n.self, To: to})
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("peer %s: %w", address, err)
	}
	return conn, nil
}

func (n *Network) introduce(conn net.Conn, h hello) error {
	if err := writeJSON(conn, h); err != nil {
		return err
	}
	w, err := readJSON[welcome](conn)
	switch {
	case err != nil:
		return err
	case w.Refusal != "":
		return errors.New(w.Refusal)
	case w.Cluster != h.Cluster || w.Member.ID != h.To && h.Protocol != probe:
		return errors.New("another node answers there")
	}
	n.hear(w.Member)
	return nil
}

// greet is the accepting side of the handshake.
func (n *Network) greet(conn net.Conn) (Protocol, error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return "", err
	}
	h, err := readJSON[hello](conn)
	if err != nil {
		return "", err
	}
	if err := n.admit(h); err != nil {
		return "", errors.Join(err, writeJSON(conn, welcome{Refusal: err.Error()}))
	}
	n.hear(h.From)
	return h.Protocol, errors.Join(writeJSON(conn, welcome{Cluster: h.Cluster, Member: n.self}), conn.SetDeadline(time.Time{}))
}

func (n *Network) admit(h hello) error {
	switch cluster := n.Cluster(); {
	case cluster == "":
		return errors.New("the node there is empty")
	case h.Cluster != cluster:
		return errors.New("the node there belongs to another cluster")
	case h.Protocol == probe:
	case h.To != n.self.ID:
		return errors.New("the node there is another member")
	case h.Protocol != calls && n.inboxes[h.Protocol] == nil:
		return fmt.Errorf("the node there does not speak %q", h.Protocol)
	}
	return nil
}

func (n *Network) hear(m Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.heard) >= maxHeard {
		clear(n.heard)
	}
	n.heard[m.ID] = m.PeerAddress
}

func writeJSON[T hello | welcome](conn net.Conn, message T) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return writeFrame(conn, data)
}

func readJSON[T hello | welcome](conn net.Conn) (message T, err error) {
	data, err := readFrame(conn)
	if err == nil {
		err = json.Unmarshal(data, &message)
	}
	return message, err
}
