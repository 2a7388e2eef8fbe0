package rpc

import (
	"context"
	"net"
)

// cutOffListener closes its connections when ctx ends. Even grpc's Stop waits for
// a client that has connected and says nothing.
type cutOffListener struct {
	net.Listener
	ctx context.Context
}

func (l cutOffListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return cutOffConn{Conn: conn, forget: context.AfterFunc(l.ctx, func() { _ = conn.Close() })}, nil
}

type cutOffConn struct {
	net.Conn
	forget func() bool
}

func (c cutOffConn) Close() error {
	c.forget()
	return c.Conn.Close()
}
