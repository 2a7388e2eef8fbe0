// Package resp is the Redis front. It speaks RESP2 and RESP3, and serves each sequence
// as a key, and each series of a sequence that resets as a dated key, such as
// order:20270301. It refuses every command that would lower or drop a counter.
//
// Each connection has one goroutine, which runs its commands in order, so each command
// sees the effects of those before it. Consecutive INCRs are not run one by one. They
// collect in the connection's pipeline, and go to the cluster as one batch when another
// kind of command follows or the input read so far is used up. The batcher may merge
// that batch with those of other connections.
//
//	server.go       accepts connections, and reads their commands
//	buffers.go      sizes a connection's buffers, and holds them in the budget
//	protocol.go     parses commands and encodes replies
//	writer.go       sends replies without blocking the reading of commands
//	commands.go     the table of commands, and those that concern the connection
//	keys.go         GET, EXISTS, SET and SETNX
//	incr.go         INCR and INCRBY
//	dated.go        the series of a dated key, and how it is read and set
//	expiry.go       EXPIRE, TTL and their kin
//	transaction.go  MULTI, EXEC and DISCARD
//	batcher.go      merges the pipelines of different connections into calls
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

	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
)

// acceptPause is how long Serve waits when the process is out of file descriptors.
const acceptPause = 50 * time.Millisecond

// Server speaks the Redis protocol.
type Server struct {
	backend *backend.Client
	create  bool
	batcher batcher
	zeroed  zeroedSeries
	// lastID numbers the connections, for CLIENT ID.
	lastID atomic.Int64

	// accepting ends when Stop is called: no more connections or input are taken. working
	// ends when Stop's context does, and aborts the commands in progress.
	accepting, working         context.Context
	stopAccepting, stopWorking context.CancelFunc
	// mu keeps start from adding to running after Stop has begun to wait for it.
	mu      sync.Mutex
	running sync.WaitGroup
}

// NewServer returns a Server. With create, INCR creates a sequence that is missing.
func NewServer(api *backend.Client, create bool) *Server {
	s := &Server{backend: api, create: create, batcher: batcher{service: api.IDs, queues: make(map[queueKey][]*pipeline)}}
	s.accepting, s.stopAccepting = context.WithCancel(context.Background())
	s.working, s.stopWorking = context.WithCancel(context.Background())
	return s
}

// Serve answers on a listener of a [budget.Budget], and returns nil once the Server is
// stopped.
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

// start serves a connection in a new goroutine.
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

const lingerTimeout = 500 * time.Millisecond

// conn is one client's connection. Only the goroutine that serves it uses its fields.
type conn struct {
	server *Server
	socket net.Conn
	// memory is the socket as the budget knows it, and held what account last held there.
	memory *budget.Conn
	held   int64
	writer *writer
	// input holds what has been read and not yet executed.
	input []byte
	out   replyBuffer
	// args is reused for the arguments of each command.
	args [][]byte

	id   int64
	name string
	// pending holds the caller's identity, and the INCRs that were read and are not yet
	// answered.
	pending pipeline
	// expiries holds, for each EXPIRE that is not yet answered, how many pending INCRs precede it.
	expiries  []int
	sequences map[string]*cachedSequence
	// transaction is nil except from MULTI until EXEC or DISCARD. queuedBytes is the
	// memory that its commands take.
	transaction *transaction
	queuedBytes int
	// usedKeys is set by the first command on a key.
	usedKeys bool
	// otherDatabase is set if the client selects a database other than 0 before it has
	// used a key. Commands on keys are then refused until it selects 0.
	otherDatabase bool
	// closing is set by QUIT or a protocol error.
	closing bool
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{
		server: s, socket: socket, memory: budget.ConnOf(socket), writer: newWriter(socket), id: s.lastID.Add(1),
		input: make([]byte, 0, initialInputBytes), sequences: make(map[string]*cachedSequence),
	}
	c.pending.caller, c.pending.wake = c.callerWith(""), make(chan wakeReason, 1)
	return c
}

// callerWith returns the context that identifies this client, with token, to the
// backend.
func (c *conn) callerWith(token string) context.Context {
	return backend.WithCaller(c.server.working, token, fmt.Sprint(c.socket.RemoteAddr()))
}

// callContext returns the context for the calls of one command.
func (c *conn) callContext() (context.Context, context.CancelFunc) { return c.callAs(c.pending.caller) }

// callAs is callContext for another caller than the connection's present one.
func (c *conn) callAs(caller context.Context) (context.Context, context.CancelFunc) {
	claim := c.memory.NewClaim()
	ctx, cancel := context.WithTimeout(budget.WithClaim(caller, claim), backend.Timeout)
	return ctx, func() { cancel(); claim.Release() }
}

// serve reads and executes commands until the connection ends.
func (c *conn) serve() {
	defer c.writer.writing.Wait()
	for {
		filled, readErr := c.read()
		if len(c.input) >= initialInputBytes {
			c.memory.TakeTurn()
		}
		rest, err := c.execute(c.input)
		if err != nil {
			return
		}
		if c.closing || readErr != nil {
			c.closeGracefully()
			return
		}
		c.input = append(c.input[:0], rest...)
		if filled {
			c.growInput()
		}
	}
}

// execute runs the complete commands in input and sends their replies. It returns the
// rest of input, which is the beginning of the next command.
func (c *conn) execute(input []byte) ([]byte, error) {
	for !c.closing {
		args, size, err := parse(input, c.args[:0])
		if errors.Is(err, errHTTP) {
			return nil, err
		}
		if err != nil {
			c.flushIncrs()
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
	c.flushIncrs()
	return input, c.flush()
}

// flush hands the buffered replies to the writer.
func (c *conn) flush() error {
	c.account() // send may block
	data := c.out.bytes
	c.out.bytes = data[:0]
	return c.writer.send(data)
}

// closeGracefully makes sure that the last replies reach the client. Closing a socket
// with unread input resets the connection, and may discard them. So it closes only the
// sending half and, if the client may still be sending, discards its input for a moment.
func (c *conn) closeGracefully() {
	c.writer.writing.Wait()
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	if c.closing {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}
