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
	deadline := time.Now().Add(timeout)
	for {
		conn := n.takeIdle(to)
		reused := conn != nil
		if !reused {
			ctx, cancel := context.WithDeadline(n.ctx, deadline)
			fresh, err := n.Dial(ctx, to, calls)
			cancel()
			if err != nil {
				return nil, err
			}
			conn = &callConn{Conn: fresh, in: bufio.NewReader(fresh)}
		}
		reply, err := conn.call(request, deadline)
		if err == nil {
			n.putIdle(to, conn)
			return reply, nil
		}
		_ = conn.Close()
		// An idle connection may have been broken by the member's restart, so try another.
		if !reused || errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, err
		}
	}
}

func (c *callConn) call(request []byte, deadline time.Time) ([]byte, error) {
	if err := c.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if err := writeFrame(c, request); err != nil {
		return nil, err
	}
	return readFrame(c.in)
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
