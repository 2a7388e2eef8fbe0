package resp

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/idraft/idraft/internal/budget"
)

const (
	// A write that is larger or slower than this suggests a client that pipelines, and
	// switches the writer to the background.
	maxDirectBytes = 512
	directTimeout  = 10 * time.Millisecond

	// Past maxQueuedBytes, or sooner if memory is short, send waits for the client to read.
	maxQueuedBytes = 4 << 20
	writeTimeout   = 30 * time.Second
)

// writer sends a connection's replies. At first it writes them directly, which is
// fastest for a client that waits for each one. But many clients read nothing until they
// have written a whole pipeline, and a blocked write would deadlock with them. So once a
// write is large or slow, a background goroutine does the writing, and the connection
// goes on reading commands.
type writer struct {
	socket net.Conn
	// memory holds the queue and the write in progress.
	memory *budget.Conn
	// background is never cleared, so that a direct write cannot overtake queued ones.
	background bool
	// directDeadline is the socket's write deadline until background is set. It is moved only when
	// less than directTimeout is left, which saves changing a timer for each write.
	directDeadline time.Time
	// writing waits for the background goroutine.
	writing sync.WaitGroup

	mu     sync.Mutex
	queued []byte
	// busy is whether the background goroutine is running.
	busy bool
	err  error
}

func newWriter(socket net.Conn) *writer {
	// A TLS connection is broken by a write that times out, so it gets no direct writes.
	_, secured := socket.(*tls.Conn)
	return &writer{socket: socket, memory: budget.ConnOf(socket), background: secured}
}

// send writes data or queues a copy of it. The error may be that of an earlier write in
// the background.
func (w *writer) send(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if !w.background && len(data) <= maxDirectBytes {
		if time.Until(w.directDeadline) < directTimeout {
			w.directDeadline = time.Now().Add(2 * directTimeout)
			_ = w.socket.SetWriteDeadline(w.directDeadline)
		}
		n, err := w.socket.Write(data)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		data = data[n:]
	}
	w.background = true
	w.mu.Lock()
	before := cap(w.queued)
	w.queued = append(w.queued, data...)
	w.memory.Hold(int64(cap(w.queued) - before))
	queued, err := len(w.queued), w.err
	if !w.busy {
		w.busy = true
		w.writing.Go(w.drain)
	}
	w.mu.Unlock()
	if queued > maxQueuedBytes || queued > maxCommandBytes && !w.memory.MayBuffer() {
		w.writing.Wait()
	}
	return err
}

// drain writes the queue until it is empty or a write fails.
func (w *writer) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queued) > 0 && w.err == nil {
		data := w.queued
		w.queued = nil
		w.mu.Unlock()
		_ = w.socket.SetWriteDeadline(time.Now().Add(writeTimeout))
		_, err := w.socket.Write(data)
		w.memory.Free(int64(cap(data)))
		if err != nil {
			w.socket.Close()
		}
		w.mu.Lock()
		w.err = err
	}
	w.busy = false
}
