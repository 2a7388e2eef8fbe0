package rpc

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// idleLimit ends a transfer of the state whose client has stalled. While a backup runs,
// bbolt cannot reuse the freed pages of the state file, and while a restore or a resume
// runs, no other can begin.
const idleLimit = 30 * time.Second

// withIdleLimit runs one Send or Recv, and returns an error if it takes idleLimit. The call
// has its own goroutine, because only the return of the stream's handler interrupts it.
func withIdleLimit[T any](call func() (T, error)) (none T, err error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(idleLimit):
		return none, ids.ErrUnavailable.Errorf("the transfer has stalled for %v", idleLimit)
	}
}

// keepAliveInterval is well below the time for which a client bears silence.
const keepAliveInterval = time.Second

// keepAlive sends empty messages until stop is called. A large state takes long to prepare, and
// its client could not otherwise tell a node at work from one that hangs.
func keepAlive[M any](send func(*M) error) (stop func()) {
	stopped := make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		for {
			select {
			case <-time.After(keepAliveInterval):
				_ = send(new(M)) // a broken stream ends the work too
			case <-stopped:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		sending.Wait()
	})
}

// messageWriter sends each write as one message. A state is written a block at a time, and
// a block is smaller than the limit on a message.
type messageWriter func(data []byte) error

func (send messageWriter) Write(data []byte) (int, error) {
	data = bytes.Clone(data)
	return withIdleLimit(func() (int, error) { return len(data), send(data) })
}

// dataMessage is a piece of a state.
type dataMessage interface{ GetData() []byte }

// receiveState returns a stream's first message, and a reader of the data of all its messages.
func receiveState[M dataMessage](recv func() (M, error)) (M, io.Reader, error) {
	first, err := withIdleLimit(recv)
	return first, &messageReader[M]{recv: recv, rest: first.GetData()}, err
}

type messageReader[M dataMessage] struct {
	recv func() (M, error)
	rest []byte
}

func (r *messageReader[M]) Read(into []byte) (int, error) {
	for len(r.rest) == 0 {
		message, err := withIdleLimit(r.recv)
		if err != nil {
			return 0, err
		}
		r.rest = message.GetData()
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// blameBadState makes an unreadable state the fault of the caller that sent it.
func blameBadState(err error) error {
	if errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrNewer) {
		return ids.ErrInvalid.Errorf("%v", err)
	}
	return err
}
