package peer

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"time"
)

// maxIdle bounds the idle connections that are kept for calls to one member.
const maxIdle = 3

// callConn is a connection for calls.
//
// Invariant: a reply always answers the request just sent. The connection carries one call
// at a time and is closed after any error, so a late reply is never read by a later call.
// The leader's quorum round relies on this.
type callConn struct {
	net.Conn
	in *bufio.Reader
}

// Call sends request to a member and returns its answer. The member may get the
// request more than once.
func (n *Network) Call(to Member, request []byte, timeout time.Duration) ([]byte, error) {
	return n.StartCall(to, request, timeout).Finish()
}

// PendingCall is a call whose answer has not been read.
type PendingCall struct {
	network  *Network
	to       Member
	request  []byte
	deadline time.Time
	// conn is the reused connection on which the request was sent, or nil.
	conn *callConn
	// answered is whether the whole answer is in conn's buffer.
	answered bool
}

// StartCall is the first part of Call: it sends the request if there is an idle connection. With a
// short request it never waits, since the member has read all that was sent before. The caller must
// call Finish, once.
func (n *Network) StartCall(to Member, request []byte, timeout time.Duration) *PendingCall {
	c := &PendingCall{network: n, to: to, request: request, deadline: time.Now().Add(timeout)}
	c.sendOnIdle()
	return c
}

func (c *PendingCall) sendOnIdle() {
	for {
		if c.conn = c.network.takeIdle(c.to); c.conn == nil || c.conn.send(c.request, c.deadline) == nil {
			return
		}
		_ = c.conn.Close()
	}
}

// AnsweredBy waits for the answer until the given time at most. If it reports true, Finish will
// not wait. It leaves every failure for Finish to find.
func (c *PendingCall) AnsweredBy(limit time.Time) bool {
	c.answered = c.conn != nil && c.conn.SetReadDeadline(limit) == nil && c.conn.peekFrame() == nil
	return c.answered
}

// Finish returns the member's answer.
func (c *PendingCall) Finish() ([]byte, error) {
	// An idle connection may have been broken by the member's restart, so try another.
	for ; c.conn != nil; c.sendOnIdle() {
		if reply, err := c.receive(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return reply, err
		}
	}
	ctx, cancel := context.WithDeadline(c.network.ctx, c.deadline)
	defer cancel()
	fresh, err := c.network.Dial(ctx, c.to, calls)
	if err != nil {
		return nil, err
	}
	c.conn = &callConn{Conn: fresh, in: bufio.NewReader(fresh)}
	if err := c.conn.send(c.request, c.deadline); err != nil {
		_ = c.conn.Close()
		return nil, err
	}
	return c.receive()
}

// receive reads the answer. It then returns the connection to the idle ones, or closes it after an
// error.
func (c *PendingCall) receive() ([]byte, error) {
	// An answer that is already buffered needs no deadline, and changing one can wake a thread.
	if !c.answered {
		_ = c.conn.SetReadDeadline(c.deadline) // if the connection is broken, the read fails
	}
	reply, err := readFrame(c.conn.in)
	if err != nil {
		_ = c.conn.Close()
		return nil, err
	}
	c.network.putIdle(c.to, c.conn)
	return reply, nil
}

func (c *callConn) send(request []byte, deadline time.Time) error {
	if err := c.SetWriteDeadline(deadline); err != nil {
		return err
	}
	return writeFrame(c, request)
}

// peekFrame waits until a whole frame is buffered.
func (c *callConn) peekFrame() error {
	length, err := c.in.Peek(2)
	if err == nil {
		_, err = c.in.Peek(2 + int(binary.BigEndian.Uint16(length)))
	}
	return err
}

func (n *Network) takeIdle(to Member) *callConn {
	n.mu.Lock()
	defer n.mu.Unlock()
	idle := n.idle[to.ID]
	if len(idle) == 0 {
		return nil
	}
	n.idle[to.ID] = idle[:len(idle)-1]
	return idle[len(idle)-1]
}

func (n *Network) putIdle(to Member, conn *callConn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.idle[to.ID]) == maxIdle {
		_ = conn.Close()
		return
	}
	n.idle[to.ID] = append(n.idle[to.ID], conn)
}

// answerCalls replies to the calls on conn until it fails.
func (n *Network) answerCalls(conn net.Conn, from Member) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	for {
		request, err := readFrame(in)
		if err != nil || writeFrame(conn, n.cfg.Answer(from, request)) != nil {
			return
		}
	}
}

// writeFrame writes one frame: the length of data in two big-endian bytes, and then data.
func writeFrame(out io.Writer, data []byte) error {
	if len(data) > math.MaxUint16 {
		return fmt.Errorf("a frame of %d bytes is too long", len(data))
	}
	frame := binary.BigEndian.AppendUint16(make([]byte, 0, 2+len(data)), uint16(len(data)))
	_, err := out.Write(append(frame, data...))
	return err
}

func readFrame(in io.Reader) ([]byte, error) {
	var length [2]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return nil, err
	}
	data := make([]byte, binary.BigEndian.Uint16(length[:]))
	_, err := io.ReadFull(in, data)
	return data, err
}
