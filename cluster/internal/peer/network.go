// Package peer connects the members of a cluster.
//
// One port carries several protocols: Raft's messages, forwarded client requests, and
// small calls between members. Every connection begins with a handshake, inside mutual TLS
// if that is configured. The dialer sends a hello that names the protocol, its cluster and
// the member that it wants. The other end answers with a refusal, or with its own cluster
// and member.
//
// Both ends check those names, because Raft's messages carry neither. Without the check, a
// wiped node or a node of another cluster that took over an address could be counted as
// the member that used to be there. They also check that no other process answers as the
// same member; see copies.go.
package peer

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/singleflight"

	"github.com/idraft/idraft/internal/throttle"
)

// Protocol is what a connection carries after its handshake.
type Protocol string

// The protocols.
const (
	Raft    Protocol = "raft"
	Forward Protocol = "forward"
	// State carries a halted member's state to the one that resumes the cluster.
	State Protocol = "state"
	calls Protocol = "calls"
	// probe is a handshake alone, which any member of the cluster accepts.
	probe Protocol = "probe"
)

const (
	// maxInbound bounds the connections accepted; a cluster needs a few dozen.
	maxInbound = 512
	// maxAddresses bounds the members whose addresses are remembered.
	maxAddresses = 64
)

// Credentials provides the configurations for mutual TLS between members.
type Credentials interface {
	PeerServer() *tls.Config
	PeerClient(host string) *tls.Config
}

// Dialer opens a connection, as [net.Dialer.DialContext] does.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Config configures a Network.
type Config struct {
	Self     Member
	Listener net.Listener
	Dial     Dialer
	// Credentials is nil for plaintext.
	Credentials Credentials
	// Answer computes the reply to each [Network.Call] from another member.
	Answer func(from Member, request []byte) []byte
	// AddressOf returns a member's peer address in Raft's configuration, or "".
	AddressOf func(raft.ServerID) string
	// OnCopy is called when another member has found this one running at the given address
	// as another process. That member is first sent LastWord, which it passes to HearLastWord:
	// the process that is turned away may be the one with the newer disk. A clone that claims
	// the very address of the other is not heard.
	OnCopy       func(address string)
	LastWord     func() []byte
	HearLastWord func(from Member, word []byte)
	Logger       *slog.Logger
}

// Network is one node's end of all peer connections.
type Network struct {
	cfg Config
	// boot is random, and tells this process from any other of the same member.
	boot      string
	cluster   atomic.Pointer[string]
	listeners map[Protocol]*protocolListener

	ctx     context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
	// admissions lets the connections of a new process share one challenge.
	admissions  singleflight.Group
	tlsWarnings throttle.Keys

	mu sync.Mutex
	// lastAddress is the peer address that each member gave in its latest handshake. It
	// may be newer than the one in Raft's configuration.
	lastAddress map[raft.ServerID]string
	// processes holds the one process of each member that has been admitted.
	processes map[raft.ServerID]*process
	// idle holds the connections that are kept for the next Call.
	idle map[raft.ServerID][]*callConn
}

// Serve accepts connections on cfg.Listener, and refuses them all until [Network.Join].
func Serve(cfg Config) *Network {
	n := &Network{
		cfg:         cfg,
		boot:        rand.Text()[:bootLength],
		lastAddress: make(map[raft.ServerID]string),
		processes:   make(map[raft.ServerID]*process),
		idle:        make(map[raft.ServerID][]*callConn),
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.listeners = map[Protocol]*protocolListener{Raft: n.newProtocolListener(), Forward: n.newProtocolListener(), State: n.newProtocolListener()}
	n.cluster.Store(new(string))
	n.serving.Go(n.accept)
	return n
}

// Join sets this node's cluster, and so begins to accept that cluster's members.
func (n *Network) Join(cluster string) { n.cluster.Store(&cluster) }

// Cluster returns the cluster that was joined, or "".
func (n *Network) Cluster() string { return *n.cluster.Load() }

// Listener returns a listener for the connections that members open for protocol, which
// must be Raft, Forward or State.
func (n *Network) Listener(protocol Protocol) net.Listener { return n.listeners[protocol] }

// Loopback returns an in-memory connection to this node's own listener for protocol.
func (n *Network) Loopback(protocol Protocol) net.Conn {
	near, far := net.Pipe()
	go n.listeners[protocol].deliver(track(n.ctx, far, func() {}))
	return near
}

// Close closes the port and every connection.
func (n *Network) Close() {
	n.stop()
	_ = n.cfg.Listener.Close()
	n.serving.Wait()
}

func (n *Network) accept() {
	slots := make(chan struct{}, maxInbound)
	for n.ctx.Err() == nil {
		raw, err := n.cfg.Listener.Accept()
		if err != nil {
			select { // pause, since the process may be out of file descriptors
			case <-n.ctx.Done():
			case <-time.After(50 * time.Millisecond):
			}
			continue
		}
		select {
		case slots <- struct{}{}:
			conn := track(n.ctx, raw, func() { <-slots })
			n.serving.Go(func() { n.serve(conn) })
		default:
			_ = raw.Close()
		}
	}
}

// serve runs the handshake on an accepted connection, and passes it to its protocol.
func (n *Network) serve(conn net.Conn) {
	if n.cfg.Credentials != nil {
		conn = tlsConn{tls.Server(conn, n.cfg.Credentials.PeerServer()), conn}
	}
	h, from, err := n.acceptHello(conn)
	switch {
	case err != nil:
		n.cfg.Logger.Debug("peer turned away", "from", conn.RemoteAddr(), "err", err)
		n.logTLSFailure("from", conn.RemoteAddr().String(), err)
		_ = conn.Close()
	case h.Protocol == probe:
		_ = conn.Close()
	case h.Protocol == calls:
		n.answerCalls(from.own(conn), h.From)
	default:
		n.listeners[h.Protocol].deliver(from.own(conn))
	}
}

// protocolListener is the net.Listener for one protocol. It yields connections that have
// passed the handshake.
type protocolListener struct {
	conns chan net.Conn
	ctx   context.Context
	stop  context.CancelFunc
	addr  memberAddr
}

func (n *Network) newProtocolListener() *protocolListener {
	ctx, stop := context.WithCancel(n.ctx)
	return &protocolListener{conns: make(chan net.Conn), ctx: ctx, stop: stop, addr: memberAddr(n.cfg.Self.Address())}
}

func (l *protocolListener) deliver(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.ctx.Done():
		_ = conn.Close()
	}
}

func (l *protocolListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *protocolListener) Close() error {
	l.stop()
	return nil
}

func (l *protocolListener) Addr() net.Addr { return l.addr }

// memberAddr presents a member's Raft address as a net.Addr. Raft takes its own address
// from its listener.
type memberAddr raft.ServerAddress

func (memberAddr) Network() string { return "idraft" }

func (a memberAddr) String() string { return string(a) }

// trackedConn is a connection that is closed when a context ends, whoever holds it.
type trackedConn struct {
	net.Conn
	close func() error
}

// track ties conn to ctx. onClose runs once, when the holder closes the connection.
func track(ctx context.Context, conn net.Conn, onClose func()) net.Conn {
	detach := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &trackedConn{Conn: conn, close: sync.OnceValue(func() error {
		detach()
		onClose()
		return conn.Close()
	})}
}

func (c *trackedConn) Close() error { return c.close() }

// tlsConn is a TLS connection that closes without sending close_notify, which could block
// on a silent peer.
type tlsConn struct {
	net.Conn
	raw net.Conn
}

func (c tlsConn) Close() error { return c.raw.Close() }
