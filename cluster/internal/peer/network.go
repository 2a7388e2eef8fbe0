// Package peer connects the members of a cluster. One port carries several
// protocols, and every connection begins by proving that both ends belong to
// the same cluster and that it has reached the member it was meant for. Raft's
// own messages prove neither.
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
	// probe carries nothing, and so needs no particular member.
	probe Protocol = "probe"
)

const (
	// maxInbound bounds the connections accepted; a cluster needs a few dozen.
	maxInbound = 512
	// maxHeard bounds the members whose addresses are remembered.
	maxHeard = 64
)

// Credentials is mutual TLS between members.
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
	inboxes     map[Protocol]*inbox

	ctx     context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup

	mu sync.Mutex
	// heard is where each member last said it is, which may be newer than
	// Raft's configuration.
	heard map[raft.ServerID]string
	idle  map[raft.ServerID][]*callConn
}

// Serve accepts peers on listener, and turns them all away until [Network.Join].
// The function answer replies to their calls.
func Serve(listener net.Listener, dialer Dialer, credentials Credentials, self Member, answer func(request []byte) []byte, log *slog.Logger) *Network {
	n := &Network{
		self:        self,
		listener:    listener,
		dialer:      dialer,
		answer:      answer,
		log:         log,
		credentials: credentials,
		heard:       make(map[raft.ServerID]string),
		idle:        make(map[raft.ServerID][]*callConn),
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.inboxes = map[Protocol]*inbox{Raft: n.newInbox(), Forward: n.newInbox()}
	n.cluster.Store(new(string))
	n.serving.Go(n.accept)
	return n
}

// Join admits the members of cluster.
func (n *Network) Join(cluster string) { n.cluster.Store(&cluster) }

// Cluster returns the cluster that was joined, or "".
func (n *Network) Cluster() string { return *n.cluster.Load() }

// Listener yields the connections that members open for protocol.
func (n *Network) Listener(protocol Protocol) net.Listener { return n.inboxes[protocol] }

// Loop connects this node to itself.
func (n *Network) Loop(protocol Protocol) net.Conn {
	near, far := net.Pipe()
	go n.inboxes[protocol].deliver(n.own(far, func() {}))
	return near
}

// Close cuts every connection.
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
			select { // out of descriptors, perhaps
			case <-n.ctx.Done():
			case <-time.After(50 * time.Millisecond):
			}
			continue
		}
		select {
		case slots <- struct{}{}:
			conn := n.own(raw, func() { <-slots })
			n.serving.Go(func() { n.serve(conn) })
		default:
			_ = raw.Close()
		}
	}
}

func (n *Network) serve(conn net.Conn) {
	if n.credentials != nil {
		conn = secured{tls.Server(conn, n.credentials.PeerServer()), conn}
	}
	protocol, err := n.greet(conn)
	switch {
	case err != nil:
		n.log.Debug("peer turned away", "from", conn.RemoteAddr(), "err", err)
		_ = conn.Close()
	case protocol == probe:
		_ = conn.Close()
	case protocol == calls:
		n.answerCalls(conn)
	default:
		n.inboxes[protocol].deliver(conn)
	}
}

// ownedConn is a connection that ends with the Network, whoever holds it.
type ownedConn struct {
	net.Conn
	close func() error
}

func (n *Network) own(conn net.Conn, onClose func()) net.Conn {
	detach := context.AfterFunc(n.ctx, func() { _ = conn.Close() })
	return &ownedConn{Conn: conn, close: sync.OnceValue(func() error {
		detach()
		onClose()
		return conn.Close()
	})}
}

func (c *ownedConn) Close() error { return c.close() }

// secured is a TLS connection that closes without a farewell, which would wait
// for a silent peer.
type secured struct {
	net.Conn
	raw net.Conn
}

func (c secured) Close() error { return c.raw.Close() }
