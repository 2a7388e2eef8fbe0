package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
)

const handshakeTimeout = 2 * time.Second

// Member is a node's identity, addresses and command version, as it advertises them.
type Member struct {
	// ID is random. It is created with the node's log, and lost with it.
	ID   raft.ServerID `json:"id"`
	Name string        `json:"name"`
	// Endpoint is where clients reach it, and PeerAddress where members do.
	Endpoint    string `json:"endpoint"`
	PeerAddress string `json:"peerAddress"`
	// Version is the newest command version that it understands.
	Version fsm.Version `json:"version"`
}

// Address packs all of m into a Raft address. That makes Raft's configuration the only
// table of members, and one that a node can read at start, before there is a leader.
func (m Member) Address() raft.ServerAddress {
	return raft.ServerAddress(url.Values{
		"id":       {string(m.ID)},
		"name":     {m.Name},
		"endpoint": {m.Endpoint},
		"peer":     {m.PeerAddress},
		"version":  {fmt.Sprint(m.Version)},
	}.Encode())
}

// ParseAddress is the inverse of [Member.Address]. An empty address gives the zero Member.
func ParseAddress(address raft.ServerAddress) Member {
	fields, _ := url.ParseQuery(string(address))
	version, _ := strconv.ParseUint(fields.Get("version"), 10, 32)
	return Member{
		ID:          raft.ServerID(fields.Get("id")),
		Name:        fields.Get("name"),
		Endpoint:    fields.Get("endpoint"),
		PeerAddress: fields.Get("peer"),
		Version:     fsm.Version(version),
	}
}

// hello is the dialer's first message, as JSON in one frame.
type hello struct {
	Protocol Protocol      `json:"protocol"`
	Cluster  string        `json:"cluster"`
	From     Member        `json:"from"`
	To       raft.ServerID `json:"to"`
}

// welcome is the answer to a hello: either a refusal, or the identity of the accepting
// node.
type welcome struct {
	Refusal string `json:"refusal,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Member  Member `json:"member,omitzero"`
}

// Dial connects to a member. If the member gave another address in its latest handshake,
// that is tried before to.PeerAddress.
func (n *Network) Dial(ctx context.Context, to Member, protocol Protocol) (net.Conn, error) {
	n.mu.Lock()
	lastAddress := n.lastAddress[to.ID]
	n.mu.Unlock()
	if lastAddress != "" && lastAddress != to.PeerAddress {
		conn, err := n.dial(ctx, lastAddress, to.ID, protocol)
		if err == nil {
			return conn, nil
		}
		if ctx.Err() != nil { // no time is left, so make the next Dial try to.PeerAddress
			n.rememberAddress(to)
			return nil, err
		}
	}
	return n.dial(ctx, to.PeerAddress, to.ID, protocol)
}

// Probe exchanges a handshake with whichever member is at address, so that each learns the
// other's current address.
func (n *Network) Probe(ctx context.Context, address string) {
	if conn, err := n.dial(ctx, address, "", probe); err == nil {
		_ = conn.Close()
	}
}

// dial connects to address and runs the handshake.
func (n *Network) dial(ctx context.Context, address string, to raft.ServerID, protocol Protocol) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	raw, err := n.dialer(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := n.track(raw, func() {})
	if n.credentials != nil {
		host, _, _ := net.SplitHostPort(address)
		conn = tlsConn{tls.Client(conn, n.credentials.PeerClient(host)), conn}
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = n.sendHello(conn, hello{Protocol: protocol, Cluster: n.Cluster(), From: n.self, To: to})
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("peer %s: %w", address, err)
	}
	return conn, nil
}

// sendHello is the dialing side of the handshake. It fails unless the intended member of
// the same cluster answers.
func (n *Network) sendHello(conn net.Conn, h hello) error {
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
	n.rememberAddress(w.Member)
	return nil
}

// acceptHello is the accepting side of the handshake.
func (n *Network) acceptHello(conn net.Conn) (Protocol, error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return "", err
	}
	h, err := readJSON[hello](conn)
	if err != nil {
		return "", err
	}
	if err := n.checkHello(h); err != nil {
		return "", errors.Join(err, writeJSON(conn, welcome{Refusal: err.Error()}))
	}
	n.rememberAddress(h.From)
	return h.Protocol, errors.Join(writeJSON(conn, welcome{Cluster: h.Cluster, Member: n.self}), conn.SetDeadline(time.Time{}))
}

// checkHello returns the reason to refuse a connection, or nil. The dialer reports the
// text, so "the node there" is this node.
func (n *Network) checkHello(h hello) error {
	switch cluster := n.Cluster(); {
	case cluster == "":
		return errors.New("the node there is empty")
	case h.Cluster != cluster:
		return errors.New("the node there belongs to another cluster")
	case h.Protocol == probe:
	case h.To != n.self.ID:
		return errors.New("the node there is another member")
	case h.Protocol != calls && n.listeners[h.Protocol] == nil:
		return fmt.Errorf("the node there does not speak %q", h.Protocol)
	}
	return nil
}

// rememberAddress records m's peer address for later calls to Dial.
func (n *Network) rememberAddress(m Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.lastAddress) >= maxAddresses {
		clear(n.lastAddress)
	}
	n.lastAddress[m.ID] = m.PeerAddress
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
