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
// the member that used to be there.
package peer

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// Protocol is what a connection carries after its handshake.
type Protocol string

// The protocols.
const (
	Raft    Protocol = "raft"
	Forward Protocol = "forward"
	calls   Protocol = "calls"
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

// Network is one node's end of all peer connections.
type Network struct {
	self     Member
	listener net.Listener
	dialer   Dialer
	answer   func(request []byte) []byte
	log      *slog.Logger
	// credentials is nil for plaintext.
	credentials Credentials
	cluster     atomic.Pointer[string]
	listeners   map[Protocol]*protocolListener

	ctx     context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup

	mu sync.Mutex
	// lastAddress is the peer address that each member gave in its latest handshake. It
	// may be newer than the one in Raft's configuration.
	lastAddress map[raft.ServerID]string
	// idle holds the connections that are kept for the next Call.
	idle map[raft.ServerID][]*callConn
}

// Serve accepts connections on listener, and refuses them all until [Network.Join]. answer
// computes the reply to each [Network.Call] from another member.
func Serve(listener net.Listener, dialer Dialer, credentials Credentials, self Member, answer func(request []byte) []byte, log *slog.Logger) *Network {
	n := &Network{
		self:        self,
		listener:    listener,
		dialer:      dialer,
		answer:      answer,
		log:         log,
		credentials: credentials,
		lastAddress: make(map[raft.ServerID]string),
		idle:        make(map[raft.ServerID][]*callConn),
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.listeners = map[Protocol]*protocolListener{Raft: n.newProtocolListener(), Forward: n.newProtocolListener()}
	n.cluster.Store(new(string))
	n.serving.Go(n.accept)
	return n
}

// Join sets this node's cluster, and so begins to accept that cluster's members.
func (n *Network) Join(cluster string) { n.cluster.Store(&cluster) }

// Cluster returns the cluster that was joined, or "".
func (n *Network) Cluster() string { return *n.cluster.Load() }

// Listener returns a listener for the connections that members open for protocol, which
// must be Raft or Forward.
func (n *Network) Listener(protocol Protocol) net.Listener { return n.listeners[protocol] }

// Loopback returns an in-memory connection to this node's own listener for protocol.
func (n *Network) Loopback(protocol Protocol) net.Conn {
	near, far := net.Pipe()
	go n.listeners[protocol].deliver(n.track(far, func() {}))
	return near
}

// Close closes the port and every connection.
func (n *Network) Close() {
	n.stop()
	_ = n.listener.Close()
	n.serving.Wait()
}

func (n *Network) accept() {
	slots := make(chan struct{}, maxInbound)
	for n.ctx.Err() == nil {
		raw, err := n.listener.Accept()
		if err != nil {
			select { // pause, since the process may be out of file descriptors
			case <-n.ctx.Done():
			case <-time.After(50 * time.Millisecond):
			}
			continue
		}
		select {
		case slots <- struct{}{}:
			conn := n.track(raw, func() { <-slots })
			n.serving.Go(func() { n.serve(conn) })
		default:
			_ = raw.Close()
		}
	}
}

// serve runs the handshake on an accepted connection, and passes it to its protocol.
func (n *Network) serve(conn net.Conn) {
	if n.credentials != nil {
		conn = tlsConn{tls.Server(conn, n.credentials.PeerServer()), conn}
	}
	protocol, err := n.acceptHello(conn)
	switch {
	case err != nil:
		n.log.Debug("peer turned away", "from", conn.RemoteAddr(), "err", err)
		_ = conn.Close()
	case protocol == probe:
		_ = conn.Close()
	case protocol == calls:
		n.answerCalls(conn)
	default:
		n.listeners[protocol].deliver(conn)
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
	return &protocolListener{conns: make(chan net.Conn), ctx: ctx, stop: stop, addr: memberAddr(n.self.Address())}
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

// trackedConn is a connection that is closed when the Network is, whoever holds it.
type trackedConn struct {
	net.Conn
	close func() error
}

// track ties conn to the Network. onClose runs once, when the holder closes the
// connection.
func (n *Network) track(conn net.Conn, onClose func()) net.Conn {
	detach := context.AfterFunc(n.ctx, func() { _ = conn.Close() })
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
