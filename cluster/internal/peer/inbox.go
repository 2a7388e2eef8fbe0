package peer

import (
	"context"
	"net"

	"github.com/hashicorp/raft"
)

// inbox is the listener of one protocol.
type inbox struct {
	conns chan net.Conn
	ctx   context.Context
	stop  context.CancelFunc
	addr  memberAddr
}

func (n *Network) newInbox() *inbox {
	ctx, stop := context.WithCancel(n.ctx)
	return &inbox{conns: make(chan net.Conn), ctx: ctx, stop: stop, addr: memberAddr(n.self.Address())}
}

func (b *inbox) deliver(conn net.Conn) {
	select {
	case b.conns <- conn:
	case <-b.ctx.Done():
		_ = conn.Close()
	}
}

func (b *inbox) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (b *inbox) Close() error {
	b.stop()
	return nil
}

func (b *inbox) Addr() net.Addr { return b.addr }

type memberAddr raft.ServerAddress

func (memberAddr) Network() string  { return "idraft" }
func (a memberAddr) String() string { return string(a) }
