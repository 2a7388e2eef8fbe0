package node

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/idraft/idraft/ids"
)

const unixPrefix = "unix:"

// listen opens the address that the named flag gave.
func listen(flag, address string) (net.Listener, error) {
	network := "tcp"
	if path, ok := strings.CutPrefix(address, unixPrefix); ok {
		network, address = "unix", path
		removeDeadSocket(path)
	} else if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, ids.ErrInvalid.Errorf("%s %q is not HOST:PORT or unix:PATH", flag, address)
	}
	listener, err := net.Listen(network, address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("address %s is already in use: stop what listens there, or choose another with %s", address, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

// removeDeadSocket removes a socket that a killed process has left, and nothing else.
func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

// boundedListener closes connections past its limit at once, so that their
// clients move on and do not wait in the backlog.
type boundedListener struct {
	net.Listener
	slots chan struct{}
}

func bound(listener net.Listener, limit int) net.Listener {
	return boundedListener{Listener: listener, slots: make(chan struct{}, limit)}
}

func (l boundedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case l.slots <- struct{}{}:
			return &boundedConn{Conn: conn, free: sync.OnceFunc(func() { <-l.slots })}, nil
		default:
			_ = conn.Close()
		}
	}
}

type boundedConn struct {
	net.Conn
	free func()
}

func (c *boundedConn) Close() error {
	c.free()
	return c.Conn.Close()
}
