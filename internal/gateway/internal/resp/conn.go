package resp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/idraft/idraft/internal/gateway/internal/source"
)

const (
	firstInputBytes = 2 << 10
	lingerTimeout   = 500 * time.Millisecond
)

// conn is one client. Only its own goroutine uses it.
type conn struct {
	server *Server
	socket net.Conn
	sender *sender
	out    replies
	args   [][]byte

	id   int64
	name string
	// run holds the caller's identity, and the INCRs that are read but not yet answered.
	run  run
	keys map[string]*key
	// inMulti holds from a refused MULTI to its EXEC or DISCARD.
	inMulti bool
	// usedKeys holds from the first command on a key.
	usedKeys bool
	// otherDatabase holds from a SELECT that was refused before then, to SELECT 0.
	otherDatabase bool
	closing       bool
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, sender: newSender(socket), id: s.lastID.Add(1), keys: make(map[string]*key)}
	c.run.caller, c.run.done = c.callerWith(""), make(chan error, 1)
	return c
}

func (c *conn) callerWith(token string) context.Context {
	return source.WithCaller(c.server.working, token, fmt.Sprint(c.socket.RemoteAddr()))
}

func (c *conn) request() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.run.caller, source.Timeout)
}

func (c *conn) serve() {
	defer c.sender.writing.Wait()
	input := make([]byte, 0, firstInputBytes)
	for {
		n, readErr := c.socket.Read(input[len(input):cap(input)])
		input = input[:len(input)+n]
		filled := len(input) == cap(input)
		rest, err := c.answer(input)
		if err != nil {
			return
		}
		if c.closing || readErr != nil {
			c.linger()
			return
		}
		input = append(input[:0], rest...)
		if filled && cap(input) < maxCommandBytes {
			input = append(make([]byte, 0, min(4*cap(input), maxCommandBytes)), input...)
		}
	}
}

// answer runs the complete commands of input, and returns what is left of it.
func (c *conn) answer(input []byte) ([]byte, error) {
	for !c.closing {
		args, size, err := parse(input, c.args[:0])
		if errors.Is(err, errHTTP) {
			return nil, err
		}
		if err != nil {
			c.settle()
			c.out.fail(fmt.Errorf("protocol error: %w", err))
			c.closing = true
		}
		if size == 0 {
			break
		}
		if c.args, input = args, input[size:]; len(args) > 0 {
			c.dispatch(args[0], args[1:])
		}
		if len(c.out.bytes) > maxCommandBytes {
			if err := c.flush(); err != nil {
				return nil, err
			}
		}
	}
	c.settle()
	return input, c.flush()
}

func (c *conn) flush() error {
	data := c.out.bytes
	c.out.bytes = data[:0]
	return c.sender.send(data)
}

// linger lets the last replies arrive: closing with unread input resets the connection.
func (c *conn) linger() {
	c.sender.writing.Wait()
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	if c.closing {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}
