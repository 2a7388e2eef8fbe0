// Package resp is the Redis front. It answers a connection's commands in order,
// each seeing the effects of those before it, and never lowers or drops a counter.
package resp

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/idraft/idraft/internal/gateway/internal/source"
)

const acceptPause = 50 * time.Millisecond

// Server speaks the Redis protocol.
type Server struct {
	source  *source.Source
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
func NewServer(src *source.Source, create bool) *Server {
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
