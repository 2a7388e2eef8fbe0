//go:build !race

package nonblock

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// maxCallBytes keeps each system call short, since the scheduler can neither preempt it nor
// give its processor to another goroutine.
const maxCallBytes = 256 << 10

// stream is a TCP or Unix connection of package net.
type stream interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

type conn struct {
	stream
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the read or the write in progress. It is part of its connection, so that neither
// allocates.
type transfer struct {
	// step is read or write. It reports false to wait until the socket is ready.
	step func(fd uintptr) (finished bool)

	mu    sync.Mutex
	data  []byte
	done  int
	errno syscall.Errno
}

func wrap(inner net.Conn) net.Conn {
	s, ok := inner.(stream)
	if !ok {
		return inner
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return inner
	}
	c := &conn{stream: s, raw: raw}
	c.in.step, c.out.step = c.in.read, c.out.write
	return c
}

func (c *conn) Read(into []byte) (int, error) {
	if len(into) == 0 {
		return c.stream.Read(into)
	}
	n, err := c.in.run(c.raw.Read, into)
	switch {
	case err != nil:
		return n, c.opError("read", err)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (c *conn) Write(data []byte) (int, error) {
	n, err := c.out.run(c.raw.Write, data)
	if err != nil {
		return n, c.opError("write", err)
	}
	return n, nil
}

// opError returns err as package net would have reported it.
func (c *conn) opError(op string, err error) error {
	if fromPoller, ok := errors.AsType[*net.OpError](err); ok {
		err = fromPoller.Err
	} else {
		err = os.NewSyscallError(op, err)
	}
	return &net.OpError{Op: op, Net: c.LocalAddr().Network(), Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

// run has poll call t.step until that has finished with data, and returns the bytes moved.
func (t *transfer) run(poll func(step func(uintptr) bool) error, data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data, t.done, t.errno = data, 0, 0
	err := poll(t.step)
	t.data = nil
	if err == nil && t.errno != 0 {
		err = t.errno
	}
	return t.done, err
}

func (t *transfer) read(fd uintptr) (finished bool) {
	t.call(syscall.SYS_READ, fd)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) write(fd uintptr) (finished bool) {
	for t.done < len(t.data) {
		if t.call(syscall.SYS_WRITE, fd); t.errno != 0 {
			break
		}
	}
	return t.errno != syscall.EAGAIN
}

// call makes a system call on the rest of t.data, which must not be empty.
func (t *transfer) call(number, fd uintptr) {
	rest := t.data[t.done:]
	for {
		n, _, errno := syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(min(len(rest), maxCallBytes)))
		if t.errno = errno; errno == 0 {
			t.done += int(n)
		}
		if errno != syscall.EINTR {
			return
		}
	}
}
