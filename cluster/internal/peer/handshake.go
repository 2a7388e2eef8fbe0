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
	// Boot is the dialer's boot ID. The first release sends none.
	Boot string `json:"boot,omitempty"`
	// Challenge marks a probe that only asks who is there, and so admits nobody.
	Challenge bool `json:"challenge,omitempty"`
}

// welcome is the answer to a hello: either a refusal, or the identity of the accepting
// node.
type welcome struct {
	Refusal string `json:"refusal,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Member  Member `json:"member,omitzero"`
	Boot    string `json:"boot,omitempty"`
	// Original is set if the dialer is refused as a copy. It is the address at which the
	// member runs.
	Original string `json:"original,omitempty"`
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

// dial connects to address, runs the handshake, and admits the process that answers.
func (n *Network) dial(ctx context.Context, address string, to raft.ServerID, protocol Protocol) (net.Conn, error) {
	conn, w, err := n.connect(ctx, address, hello{Protocol: protocol, Cluster: n.Cluster(), To: to})
	if err != nil {
		return nil, err
	}
	p, err := n.admit(w.Member, w.Boot, address)
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("peer %s: %w", address, err)
	}
	return p.own(conn), nil
}

// connect connects to address, and sends h as this process's hello.
func (n *Network) connect(ctx context.Context, address string, h hello) (net.Conn, welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	raw, err := n.cfg.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, welcome{}, err
	}
	conn := track(n.ctx, raw, func() {})
	if n.cfg.Credentials != nil {
		host, _, _ := net.SplitHostPort(address)
		conn = tlsConn{tls.Client(conn, n.cfg.Credentials.PeerClient(host)), conn}
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	h.From, h.Boot = n.cfg.Self, n.boot
	w, err := sendHello(conn, h)
	if w.Original != "" {
		if writeFrame(conn, n.cfg.LastWord()) == nil {
			_, _ = readFrame(conn) // returns when the other end has heard it, and closes
		}
		n.cfg.OnCopy(w.Original)
	}
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		n.logTLSFailure("to", address, err)
		return nil, welcome{}, fmt.Errorf("peer %s: %w", address, err)
	}
	return conn, w, nil
}

// sendHello is the dialing side of the handshake. It fails unless the intended member of
// the same cluster answers.
func sendHello(conn net.Conn, h hello) (welcome, error) {
	if err := writeJSON(conn, h); err != nil {
		return welcome{}, err
	}
	w, err := readJSON[welcome](conn)
	switch {
	case err != nil:
		return welcome{}, err
	case w.Refusal != "":
		return w, errors.New(w.Refusal)
	case w.Cluster != h.Cluster || w.Member.ID != h.To && h.Protocol != probe:
		return w, errors.New("another node answers there")
	}
	return w, nil
}

// acceptHello is the accepting side of the handshake. It returns the process that it has
// admitted, which is nil for a challenge.
func (n *Network) acceptHello(conn net.Conn) (h hello, from *process, err error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return h, nil, err
	}
	if h, err = readJSON[hello](conn); err != nil {
		return h, nil, err
	}
	if err = n.checkHello(h); err == nil && (h.Protocol != probe || !h.Challenge) {
		from, err = n.admit(h.From, h.Boot, "")
	}
	if copied, ok := errors.AsType[copyError](err); ok && writeJSON(conn, welcome{Refusal: err.Error(), Original: copied.original}) == nil {
		if word, err := readFrame(conn); err == nil && h.From.PeerAddress != copied.original {
			n.cfg.HearLastWord(h.From, word)
		}
		return h, nil, err
	}
	if err != nil {
		return h, nil, errors.Join(err, writeJSON(conn, welcome{Refusal: err.Error()}))
	}
	return h, from, errors.Join(writeJSON(conn, welcome{Cluster: h.Cluster, Member: n.cfg.Self, Boot: n.boot}), conn.SetDeadline(time.Time{}))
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
	case h.To != n.cfg.Self.ID:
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
