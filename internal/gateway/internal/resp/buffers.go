package resp

import (
	"errors"
	"os"
	"time"
)

const (
	initialInputBytes = 2 << 10
	// freeBytes is what a connection may keep without holding it in the budget.
	freeBytes = 6 << 10
	// shrinkAfter is how long an idle connection keeps the buffers that a pipeline has grown.
	shrinkAfter = time.Second

	// These are the sizes of an element of conn.args, of a pending INCR with its result, and
	// of a cached sequence with a name of some length.
	argBytes      = 24
	incrBytes     = 48
	sequenceBytes = 256
)

// read appends to c.input what the client has sent, and reports whether that filled it.
func (c *conn) read() (filled bool, err error) {
	c.account()
	if c.bufferBytes() <= freeBytes {
		return c.readOnce()
	}
	c.setReadDeadline(time.Now().Add(shrinkAfter))
	filled, err = c.readOnce()
	c.setReadDeadline(time.Time{})
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return filled, err
	}
	c.resizeInput(max(initialInputBytes, len(c.input)+1))
	c.out.bytes, c.args, c.pending.requests, c.pending.results = nil, nil, nil, nil
	c.account()
	return c.readOnce()
}

func (c *conn) readOnce() (filled bool, err error) {
	n, err := c.socket.Read(c.input[len(c.input):cap(c.input)])
	c.input = c.input[:len(c.input)+n]
	return len(c.input) == cap(c.input), err
}

// setReadDeadline never lifts the deadline by which a stopping server ends the reading.
func (c *conn) setReadDeadline(at time.Time) {
	_ = c.socket.SetReadDeadline(at)
	if c.server.accepting.Err() != nil {
		_ = c.socket.SetReadDeadline(time.Now())
	}
}

// growInput follows a read that filled the buffer. A larger buffer makes larger batches,
// but if memory is short it grows only for a command that does not fit.
func (c *conn) growInput() {
	if size := cap(c.input); size < maxCommandBytes && (len(c.input) == size || c.memory.MayBuffer()) {
		c.resizeInput(min(4*size, maxCommandBytes))
	}
}

func (c *conn) resizeInput(size int) { c.input = append(make([]byte, 0, size), c.input...) }

// bufferBytes returns the memory that the connection keeps only for speed.
func (c *conn) bufferBytes() int {
	return cap(c.input) + cap(c.out.bytes) + argBytes*cap(c.args) + incrBytes*cap(c.pending.requests)
}

// account holds what the connection keeps, apart from its queued replies. It frees the
// earlier amount even if that is the same, which tells the budget that the client is alive.
func (c *conn) account() {
	kept := c.bufferBytes() + c.queuedBytes + len(c.name) + len(c.pending.token) + sequenceBytes*len(c.sequences)
	held := int64(max(0, kept-freeBytes))
	if held > 0 || c.held > 0 {
		c.memory.Free(c.held)
		c.memory.Hold(held)
		c.held = held
	}
}
