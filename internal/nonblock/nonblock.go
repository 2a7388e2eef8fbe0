// Package nonblock reads and writes sockets without telling Go's scheduler that the system
// call may block.
//
// Package net makes every socket non-blocking, and waits for it in the runtime's poller. Yet it
// announces each read and write as a call that may block. In a process that was idle, that wakes
// the runtime's monitor thread, which then polls every 20 µs for a call that takes too long. A
// node is idle between any two messages, so it would pay for several wake-ups of a thread with
// each, which cost more than the message itself.
//
// The monitor also preempts goroutines that run for long, and cannot while it sleeps. It still
// wakes for the process's next timer, and a member has one at least every 100 ms. A library such as
// the client cannot count on that, and must not use this package.
//
// Deadlines, errors and closing work as in package net. Only Linux is covered: elsewhere the
// connections are those of package net.
package nonblock

import (
	"context"
	"net"
)

// Listen is like [net.Listen].
func Listen(network, address string) (net.Listener, error) {
	inner, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	return listener{inner}, nil
}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return wrap(conn), nil
}

// Dial is like [net.Dialer.DialContext].
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return wrap(conn), nil
}
