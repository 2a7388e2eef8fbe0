package rig

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Flow is one direction of a connection between two nodes.
type Flow struct {
	From, To string
	// Reply is whether To opened the connection.
	Reply bool
}

// Rule disturbs the flows that it matches. With neither Reset nor Delay it is a
// black hole, whose bytes arrive after it is lifted, as TCP would resend them.
type Rule struct {
	Match func(Flow) bool
	Reset bool
	Delay time.Duration
}

type activeRule struct {
	Rule
	hit    atomic.Bool
	lifted chan struct{}
}

// network is a TCP proxy in front of each node's peer port, and the rules that the
// proxies follow.
type network struct {
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	rules []*activeRule
}

func newNetwork() *network {
	ctx, cancel := context.WithCancel(context.Background())
	return &network{ctx: ctx, cancel: cancel}
}

// Impose applies a rule to the traffic between nodes until lift is called, which
// reports whether any traffic met it.
func (c *Cluster) Impose(rule Rule) (lift func() (hit bool)) { return c.network.impose(rule) }

func (n *network) impose(rule Rule) func() bool {
	r := &activeRule{Rule: rule, lifted: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rules = append(n.rules, r)
	return func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.rules = slices.DeleteFunc(n.rules, func(other *activeRule) bool { return other == r })
		close(r.lifted)
		return r.hit.Load()
	}
}

// effect is what all rules together do to a flow.
type effect struct {
	reset bool
	delay time.Duration
	// hole is nil unless a black hole blocks the flow. It is closed when that rule is
	// lifted, though other rules may still block the flow.
	hole <-chan struct{}
}

func (n *network) effectOn(flow Flow) (e effect) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.rules {
		if !r.Match(flow) {
			continue
		}
		r.hit.Store(true)
		switch {
		case r.Reset:
			e.reset = true
		case r.Delay > 0:
			e.delay += r.Delay
		default:
			e.hole = r.lifted
		}
	}
	return e
}

func (n *network) close() {
	n.cancel()
	n.workers.Wait()
}

// maxChunks bounds what a proxy buffers for one flow; past it the sender blocks.
const maxChunks = 128

type chunk struct {
	data []byte
	sent time.Time
}

// serve relays connections from front to the peer port of the named node.
func (n *network) serve(front net.Listener, name, address string) {
	context.AfterFunc(n.ctx, func() { _ = front.Close() })
	n.workers.Go(func() {
		for {
			conn, err := front.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				n.workers.Go(func() { n.relay(conn, name, address) })
			}
		}
	})
}

func (n *network) relay(caller net.Conn, name, address string) {
	ctx, hangUp := context.WithCancel(n.ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = caller.Close() })
	sender, hello, err := readHello(caller)
	if err != nil {
		return
	}
	callee, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		n.awaitDelivery(ctx, Flow{From: sender, To: name}, time.Now()) // behind a black hole, the caller must not see the refusal
		return
	}
	context.AfterFunc(ctx, func() { _ = callee.Close() })

	forward := func(flow Flow, from io.Reader, to net.Conn) {
		defer hangUp()
		if !n.pump(ctx, flow, from, to) {
			for _, conn := range []net.Conn{caller, callee} {
				_ = conn.(*net.TCPConn).SetLinger(0) // close with RST
			}
		}
	}
	n.workers.Go(func() { forward(Flow{From: name, To: sender, Reply: true}, callee, caller) })
	forward(Flow{From: sender, To: name}, io.MultiReader(bytes.NewReader(hello), caller), callee)
}

// readHello returns a peer connection's first frame, and the sender that it names.
// All nodes call from one host, so nothing else tells the proxy who is calling.
func readHello(in io.Reader) (sender string, frame []byte, err error) {
	frame = make([]byte, 2)
	if _, err := io.ReadFull(in, frame); err != nil {
		return "", nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint16(frame))...)
	if _, err := io.ReadFull(in, frame[2:]); err != nil {
		return "", nil, err
	}
	var hello struct{ From struct{ Name string } }
	err = json.Unmarshal(frame[2:], &hello)
	return hello.From.Name, frame, err
}

// pump delivers a prefix of the stream, in order: it may hold bytes back or stop,
// but never skips any. It reports whether it got to the end.
func (n *network) pump(ctx context.Context, flow Flow, from io.Reader, to io.Writer) bool {
	// Reading ahead makes a delay a latency rather than a limit on throughput.
	chunks := make(chan chunk, maxChunks)
	n.workers.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 16<<10)
		for {
			size, err := from.Read(buffer)
			if err != nil {
				return
			}
			select {
			case chunks <- chunk{data: bytes.Clone(buffer[:size]), sent: time.Now()}:
			case <-ctx.Done():
				return
			}
		}
	})
	for c := range chunks {
		if !n.awaitDelivery(ctx, flow, c.sent) {
			return false
		}
		if _, err := to.Write(c.data); err != nil {
			return false
		}
	}
	return n.awaitDelivery(ctx, flow, time.Now()) // rules hold back the end of a stream too
}

// awaitDelivery waits until the rules let through data that was sent at the given time.
// It returns false if the connection is to be reset or has ended.
func (n *network) awaitDelivery(ctx context.Context, flow Flow, sent time.Time) bool {
	for ctx.Err() == nil {
		e := n.effectOn(flow)
		var due <-chan time.Time
		switch wait := e.delay - time.Since(sent); {
		case e.reset:
			return false
		case e.hole != nil:
		case wait > 0:
			due = time.After(wait)
		default:
			return true
		}
		select {
		case <-e.hole:
		case <-due:
		case <-ctx.Done():
		}
	}
	return false
}
