// The race detector learns from package syscall that a write to a socket comes before its read.
// Without that it would report races between the nodes that a test runs in one process.

//go:build !linux || race

package nonblock

import "net"

func wrap(conn net.Conn) net.Conn { return conn }
