package rig

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"
)

// maxChunks bounds what is under way in one flow; past it the sender blocks.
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
		n.pass(ctx, Flow{From: sender, To: name}, time.Now()) // a black hole hides a refusal too
		return
	}
	context.AfterFunc(ctx, func() { _ = callee.Close() })

	carry := func(flow Flow, from io.Reader, to net.Conn) {
		defer hangUp()
		if !n.pump(ctx, flow, from, to) {
			for _, conn := range []net.Conn{caller, callee} {
				_ = conn.(*net.TCPConn).SetLinger(0) // close with RST
			}
		}
	}
	n.workers.Go(func() { carry(Flow{From: name, To: sender, Reply: true}, callee, caller) })
	carry(Flow{From: sender, To: name}, io.MultiReader(bytes.NewReader(hello), caller), callee)
}

// readHello returns a connection's first frame, and the sender that it names.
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
		if !n.pass(ctx, flow, c.sent) {
			return false
		}
		if _, err := to.Write(c.data); err != nil {
			return false
		}
	}
	return n.pass(ctx, flow, time.Now()) // the end of a stream is traffic too
}

// pass waits until what was sent may arrive, and returns false if it never may.
func (n *network) pass(ctx context.Context, flow Flow, sent time.Time) bool {
	for ctx.Err() == nil {
		v := n.judge(flow)
		var due <-chan time.Time
		switch wait := v.delay - time.Since(sent); {
		case v.reset:
			return false
		case v.hole != nil:
		case wait > 0:
			due = time.After(wait)
		default:
			return true
		}
		select {
		case <-v.hole:
		case <-due:
		case <-ctx.Done():
		}
	}
	return false
}
