package workload

import (
	"context"
	"errors"
	"net"
	"sync"
)

// gate can keep every caller away from the nodes. Pausing the callers would not do,
// since Go clients refill and renew in the background.
type gate struct {
	// fronts is write-locked while the gate is shut, and read-locked by each call to a
	// node's HTTP or Redis front.
	fronts sync.RWMutex

	mu   sync.Mutex
	shut bool
	// open are the connections of the Go clients.
	open map[*gatedConn]bool
}

// HoldBack breaks the callers' connections to the nodes, and refuses new ones until
// release is called. It needs Config.Halts.
func (w *Workload) HoldBack() (release func()) {
	g := &w.gate
	g.fronts.Lock()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = true
	for conn := range g.open {
		_ = conn.Conn.Close()
	}
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.shut = false
		g.fronts.Unlock()
	})
}

func (g *gate) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut {
		_ = conn.Close()
		return nil, errors.New("the run holds its callers back")
	}
	if g.open == nil {
		g.open = map[*gatedConn]bool{}
	}
	gated := &gatedConn{Conn: conn, gate: g}
	g.open[gated] = true
	return gated, nil
}

type gatedConn struct {
	net.Conn
	gate *gate
}

func (c *gatedConn) Close() error {
	c.gate.mu.Lock()
	delete(c.gate.open, c)
	c.gate.mu.Unlock()
	return c.Conn.Close()
}
