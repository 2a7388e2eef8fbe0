// Package simnet is a network in memory, for tests in the virtual time of
// testing/synctest.
//
// Its connections behave as TCP's do: bytes arrive in order or not at all. Each
// write is one [Message], whose [Fate] a test may choose. Unlike a socket, a
// connection buffers any amount, so a write never waits for its reader.
package simnet

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A message takes about as long as within one data centre.
const (
	minLatency = 50 * time.Microsecond
	maxLatency = 300 * time.Microsecond
)

// Message is one write to a connection.
type Message struct {
	// From and To name hosts.
	From, To string
	// Reply is whether the end that accepted the connection wrote it.
	Reply bool
	// Data is valid only during the call that is given the Message.
	Data []byte
}

// Fate is what becomes of a message. The zero Fate delivers it.
type Fate struct {
	// Delay holds back the message, and so those behind it.
	Delay time.Duration
	Loss  Loss
}

// Loss is a way to lose a message. TCP leaves no gaps, so the connection is lost with it.
type Loss int

// The ways to lose a message.
const (
	// Silence drops the message and all that follow, and tells neither end.
	Silence Loss = iota + 1
	// Truncation delivers all but the last byte of the message, and then acts as
	// Silence.
	Truncation
	// Reset drops the message, and fails reads at both ends with ECONNRESET.
	Reset
)

// Tap is called for each new connection, with the address that was dialled. The
// function that it returns decides the fate of that connection's messages. Neither
// may block or use the network, and no two calls overlap.
type Tap func(address string) func(Message) Fate

// Network connects processes on named hosts. An address is HOST:PORT.
type Network struct {
	tap Tap

	// mu guards the network and all its processes, listeners and connections.
	mu        sync.Mutex
	random    *rand.Rand
	listeners map[string]*listener
	cuts      []*cut
	// changed fires when a cut, a pause, a process or a listener changes, and wakes
	// every waiter to look again.
	changed signal
}

// cut reports whether traffic from one host to another is blocked.
type cut func(from, to string) bool

// New returns a network whose latencies follow from seed. The tap may be nil.
func New(seed uint64, tap Tap) *Network {
	if tap == nil {
		tap = func(string) func(Message) Fate { return func(Message) Fate { return Fate{} } }
	}
	return &Network{tap: tap, random: rand.New(rand.NewPCG(seed, 0)), listeners: make(map[string]*listener)}
}

// Cut holds up all traffic between the hosts, and in the direction, for which blocks
// returns true, until heal is called. What was sent meanwhile then arrives, as it would
// after TCP's retransmissions.
func (n *Network) Cut(blocks func(from, to string) bool) (heal func()) {
	c := cut(blocks)
	n.change(func() { n.cuts = append(n.cuts, &c) })
	return func() {
		n.change(func() { n.cuts = slices.DeleteFunc(n.cuts, func(other *cut) bool { return other == &c }) })
	}
}

// Isolate is [Network.Cut] for all traffic to and from a host.
func (n *Network) Isolate(host string) (heal func()) {
	return n.Cut(func(from, to string) bool { return from == host || to == host })
}

func (n *Network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	n.changed.fire()
}

func (n *Network) isCut(from, to string) bool {
	return slices.ContainsFunc(n.cuts, func(c *cut) bool { return (*c)(from, to) })
}

func (n *Network) latency() time.Duration {
	return minLatency + time.Duration(n.random.Int64N(int64(maxLatency-minLatency)))
}

// wait releases mu and blocks until the network changes, event or done is closed, or
// the time until has come. It ignores a nil channel and a zero time. The caller must
// hold mu, and check its condition again afterwards.
func (n *Network) wait(event, done <-chan struct{}, until time.Time) {
	changed := n.changed.next()
	n.mu.Unlock()
	defer n.mu.Lock()
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-changed:
	case <-event:
	case <-done:
	case <-due:
	}
}

// signal wakes any number of waiters. It is like a sync.Cond that can be used in a
// select. The network's lock guards it.
type signal struct{ fired chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) fire() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}

// Process holds the connections and listeners of one program, so that a test can kill
// or pause them together.
type Process struct {
	network *Network
	host    string
	conns   map[*conn]struct{}
	pauses  int
	killed  bool
}

// Start returns a new process on host.
func (n *Network) Start(host string) *Process {
	return &Process{network: n, host: host, conns: make(map[*conn]struct{})}
}

// Kill closes the process's connections and listeners, as its kernel would, and fails
// its later calls.
func (p *Process) Kill() {
	p.network.change(func() {
		p.killed = true
		for c := range p.conns {
			c.close()
		}
		for _, l := range p.network.listeners {
			if l.process == p {
				l.close()
			}
		}
	})
}

// Pause blocks the process's reads, writes, dials and accepts until resume is called.
// As with a stopped process, connections and data for it are still queued.
func (p *Process) Pause() (resume func()) {
	p.network.change(func() { p.pauses++ })
	return func() { p.network.change(func() { p.pauses-- }) }
}

// Dial is [net.Dialer.DialContext]. It takes one round trip, and waits while the hosts
// are cut off from each other.
func (p *Process) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	n := p.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for answered := time.Now().Add(2 * n.latency()); ; {
		switch {
		case p.killed:
			return nil, net.ErrClosed
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case time.Now().Before(answered):
			n.wait(nil, ctx.Done(), answered)
		case p.pauses > 0 || n.isCut(p.host, host) || n.isCut(host, p.host):
			n.wait(nil, ctx.Done(), time.Time{})
		case n.listeners[address] == nil:
			return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: addr(address), Err: syscall.ECONNREFUSED}
		default:
			return n.listeners[address].connect(p), nil
		}
	}
}

// Listen is [net.Listen], for an address of the process's host.
func (p *Process) Listen(_, address string) (net.Listener, error) {
	n := p.network
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case p.killed:
		return nil, net.ErrClosed
	case n.listeners[address] != nil:
		return nil, syscall.EADDRINUSE
	}
	n.listeners[address] = &listener{process: p, address: address}
	return n.listeners[address], nil
}

type listener struct {
	process *Process
	address string
	backlog []*conn
	closed  bool
	event   signal
}

func (l *listener) connect(caller *Process) *conn {
	fate := l.process.network.tap(l.address)
	near := &conn{process: caller, address: caller.host + ":0", fate: fate}
	far := &conn{process: l.process, address: l.address, fate: fate, accepted: true, other: near}
	near.other = far
	caller.conns[near], l.process.conns[far] = struct{}{}, struct{}{}
	l.backlog = append(l.backlog, far)
	l.event.fire()
	return near
}

func (l *listener) Accept() (net.Conn, error) {
	n := l.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for !l.closed {
		if len(l.backlog) > 0 && l.process.pauses == 0 {
			c := l.backlog[0]
			l.backlog = l.backlog[1:]
			return c, nil
		}
		n.wait(l.event.next(), nil, time.Time{})
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.process.network.change(l.close)
	return nil
}

func (l *listener) close() {
	if l.closed {
		return
	}
	l.closed = true
	delete(l.process.network.listeners, l.address)
	for _, c := range l.backlog {
		c.close()
	}
}

func (l *listener) Addr() net.Addr { return addr(l.address) }

type addr string

func (addr) Network() string  { return "tcp" }
func (a addr) String() string { return string(a) }
