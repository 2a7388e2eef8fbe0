package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// The ports lie below the ephemeral range, so that no outgoing connection takes
// one while its node is down.
const firstPort, portCount = 10000, 10000

// addresses hands out addresses that stay free across restarts.
type addresses struct {
	host string
	next int
}

// newAddresses takes a loopback host of its own where the system has many, which
// keeps simultaneous runs apart. It ignores the seed, which they may share.
func newAddresses() *addresses {
	a := &addresses{
		host: fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254)),
		next: rand.IntN(portCount),
	}
	if _, err := a.free(); err != nil {
		a.host = "127.0.0.1"
	}
	return a
}

func (a *addresses) listen() (listener net.Listener, err error) {
	for range 100 {
		a.next = (a.next + 1) % portCount
		if listener, err = net.Listen("tcp", net.JoinHostPort(a.host, strconv.Itoa(firstPort+a.next))); err == nil {
			break
		}
	}
	return listener, err
}

func (a *addresses) free() (string, error) {
	listener, err := a.listen()
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
