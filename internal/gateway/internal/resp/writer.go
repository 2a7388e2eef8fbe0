package resp

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// A write that is larger or slower than this marks a client that pipelines.
	maxDirectBytes = 512
	directTimeout  = 10 * time.Millisecond

	maxQueuedBytes = 4 << 20
	writeTimeout   = 30 * time.Second
)

// sender writes replies. Many clients read nothing until they have written a whole
// pipeline, so for them it writes in the background while their commands are read.
type sender struct {
	socket     net.Conn
	background bool
	writing    sync.WaitGroup

	mu     sync.Mutex
	queued []byte
	busy   bool
	err    error
}

func newSender(socket net.Conn) *sender {
	_, secured := socket.(*tls.Conn) // which cannot go on after a timeout
	return &sender{socket: socket, background: secured}
}

func (s *sender) send(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if !s.background && len(data) <= maxDirectBytes {
		_ = s.socket.SetWriteDeadline(time.Now().Add(directTimeout))
		n, err := s.socket.Write(data)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		data = data[n:]
	}
	s.background = true
	s.mu.Lock()
	s.queued = append(s.queued, data...)
	full, err := len(s.queued) > maxQueuedBytes, s.err
	if !s.busy {
		s.busy = true
		s.writing.Go(s.drain)
	}
	s.mu.Unlock()
	if full {
		s.writing.Wait()
	}
	return err
}

func (s *sender) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queued) > 0 && s.err == nil {
		data := s.queued
		s.queued = nil
		s.mu.Unlock()
		_ = s.socket.SetWriteDeadline(time.Now().Add(writeTimeout))
		_, err := s.socket.Write(data)
		if err != nil {
			s.socket.Close()
		}
		s.mu.Lock()
		s.err = err
	}
	s.busy = false
}
