// Package resp is the Redis front. It answers a connection's commands in order,
// each seeing the effects of those before it, and never lowers or drops a counter.
package resp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/idraft/idraft/internal/gateway/internal/backend"
)

const acceptPause = 50 * time.Millisecond

// Server speaks the Redis protocol.
type Server struct {
	source  *backend.Source
	create  bool
	batcher batcher
	lastID  atomic.Int64

	// accepting ends when Stop is called, and working when its patience is over.
	accepting, working         context.Context
	stopAccepting, stopWorking context.CancelFunc
	// mu keeps a connection from starting once Stop waits for them.
	mu      sync.Mutex
	running sync.WaitGroup
}

// NewServer returns a Server. With create, INCR creates a sequence that is missing.
func NewServer(src *backend.Source, create bool) *Server {
	s := &Server{source: src, create: create, batcher: batcher{service: src.IDs, waiting: make(map[lane][]*run)}}
	s.accepting, s.stopAccepting = context.WithCancel(context.Background())
	s.working, s.stopWorking = context.WithCancel(context.Background())
	return s
}

// Serve answers on listener, and returns nil once the Server is stopped.
func (s *Server) Serve(listener net.Listener) error {
	defer listener.Close()
	defer context.AfterFunc(s.accepting, func() { listener.Close() })()
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			s.start(socket)
		case s.accepting.Err() != nil:
			return nil
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
			time.Sleep(acceptPause)
		default:
			return err
		}
	}
}

func (s *Server) start(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accepting.Err() != nil {
		socket.Close()
		return
	}
	s.running.Go(func() {
		defer socket.Close()
		defer context.AfterFunc(s.accepting, func() { _ = socket.SetReadDeadline(time.Now()) })()
		defer context.AfterFunc(s.working, func() { socket.Close() })()
		newConn(s, socket).serve()
	})
}

// Stop closes the listener, and lets commands in progress finish until ctx ends.
func (s *Server) Stop(ctx context.Context) {
	s.mu.Lock()
	s.stopAccepting()
	s.mu.Unlock()
	defer s.stopWorking()
	defer context.AfterFunc(ctx, s.stopWorking)()
	s.running.Wait()
}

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
	return backend.WithCaller(c.server.working, token, fmt.Sprint(c.socket.RemoteAddr()))
}

func (c *conn) request() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.run.caller, backend.Timeout)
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
