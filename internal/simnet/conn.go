package simnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// conn is one end of a connection.
type conn struct {
	process  *Process
	address  string
	accepted bool
	other    *conn
	fate     func(Message) Fate

	// inbox holds the segments that were sent to this end and not yet read, in order.
	inbox []segment
	// lost is set on both ends once a message has been lost. Nothing more is then added
	// to either inbox, and writes seem to succeed.
	lost   bool
	closed bool
	// deadline applies only to reads, since nothing but a pause makes a write wait.
	deadline time.Time
	event    signal
}

// segment is data, or else the error that ends the stream.
type segment struct {
	arrives time.Time
	data    []byte
	err     error
}

func (c *conn) Read(into []byte) (int, error) {
	n := c.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		now, until := time.Now(), c.deadline
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case c.process.pauses > 0:
			until = time.Time{}
		case !until.IsZero() && !now.Before(until):
			return 0, os.ErrDeadlineExceeded
		case len(c.inbox) == 0 || n.isCut(c.other.process.host, c.process.host):
		case !now.Before(c.inbox[0].arrives):
			return c.take(into)
		case until.IsZero() || c.inbox[0].arrives.Before(until):
			until = c.inbox[0].arrives
		}
		n.wait(c.event.next(), nil, until)
	}
}

func (c *conn) take(into []byte) (int, error) {
	first := &c.inbox[0]
	if first.err != nil {
		return 0, first.err
	}
	count := copy(into, first.data)
	if first.data = first.data[count:]; len(first.data) == 0 {
		c.inbox = c.inbox[1:]
	}
	return count, nil
}

func (c *conn) Write(data []byte) (int, error) {
	n := c.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for c.process.pauses > 0 && !c.closed {
		n.wait(c.event.next(), nil, time.Time{})
	}
	if c.closed {
		return 0, net.ErrClosed
	}
	if c.lost || len(data) == 0 {
		return len(data), nil
	}
	fate := c.fate(Message{From: c.process.host, To: c.other.process.host, Reply: c.accepted, Data: data})
	switch fate.Loss {
	case Silence:
	case Truncation:
		c.send(segment{data: bytes.Clone(data[:len(data)-1])}, fate.Delay)
	case Reset:
		c.send(segment{err: syscall.ECONNRESET}, fate.Delay)
		c.other.send(segment{err: syscall.ECONNRESET}, fate.Delay)
	default:
		c.send(segment{data: bytes.Clone(data)}, fate.Delay)
	}
	c.lost, c.other.lost = fate.Loss != 0, fate.Loss != 0
	return len(data), nil
}

func (c *conn) send(s segment, delay time.Duration) {
	s.arrives = time.Now().Add(delay + c.process.network.latency())
	c.other.inbox = append(c.other.inbox, s)
	c.other.event.fire()
}

func (c *conn) Close() error {
	n := c.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	c.close()
	return nil
}

func (c *conn) close() {
	if !c.closed && !c.lost {
		c.send(segment{err: io.EOF}, 0)
	}
	c.closed = true
	delete(c.process.conns, c)
	c.event.fire()
}

func (c *conn) SetReadDeadline(deadline time.Time) error {
	n := c.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	c.deadline = deadline
	c.event.fire()
	return nil
}

func (c *conn) SetDeadline(deadline time.Time) error { return c.SetReadDeadline(deadline) }
func (c *conn) SetWriteDeadline(time.Time) error     { return nil }
func (c *conn) LocalAddr() net.Addr                  { return addr(c.address) }
func (c *conn) RemoteAddr() net.Addr                 { return addr(c.other.address) }
