package nonblock_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/nonblock"
)

// connect returns the two ends of a connection.
func connect(t *testing.T) (dialed, accepted net.Conn) {
	t.Helper()
	listener, err := nonblock.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer listener.Close()
	dialed, err = nonblock.Dial(t.Context(), "tcp", listener.Addr().String())
	must.Succeed(t, err)
	accepted, err = listener.Accept()
	must.Succeed(t, err)
	t.Cleanup(func() { dialed.Close(); accepted.Close() })
	return dialed, accepted
}

func TestKeepsTheContractOfNetConn(t *testing.T) {
	nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
		a, b = connect(t)
		return a, b, func() { a.Close(); b.Close() }, nil
	})
}

func TestWriteThatTimesOutCountsWhatItHasSent(t *testing.T) {
	a, b := connect(t)
	data := make([]byte, 1<<20)
	_, _ = rand.Read(data)
	var sent bytes.Buffer
	for full := false; !full; {
		must.Succeed(t, a.SetWriteDeadline(time.Now().Add(20*time.Millisecond)))
		n, err := a.Write(data)
		sent.Write(data[:n])
		if full = errors.Is(err, os.ErrDeadlineExceeded); !full {
			must.Succeed(t, err)
		}
	}
	must.Succeed(t, a.(interface{ CloseWrite() error }).CloseWrite())
	if got, err := io.ReadAll(b); err != nil || !bytes.Equal(got, sent.Bytes()) {
		t.Errorf("read %d bytes of %d, and then %v", len(got), sent.Len(), err)
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	a, b := connect(t)
	read := func(want error, ending string) {
		t.Helper()
		_, err := a.Read(make([]byte, 1))
		if !errors.Is(err, want) || !strings.HasPrefix(err.Error(), "read tcp ") || !strings.HasSuffix(err.Error(), b.LocalAddr().String()+ending) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	_, err := a.Write([]byte("ab"))
	must.Succeed(t, err)
	_, err = b.Read(make([]byte, 1))
	must.Succeed(t, errors.Join(err, b.Close())) // the unread byte makes this a reset
	read(syscall.ECONNRESET, ": read: connection reset by peer")
	must.Succeed(t, a.SetDeadline(time.Now()))
	read(os.ErrDeadlineExceeded, ": i/o timeout")
	must.Succeed(t, a.Close())
	read(net.ErrClosed, ": use of closed network connection")
}
