package resp

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/must"
)

// A net.Pipe has no buffer, so it behaves like a full socket whose client keeps writing
// and reads nothing.
func TestSmallRepliesNeverWaitForAClientThatIsStillWriting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		s := newWriter(accept(server))
		for _, reply := range []string{":1\r\n", ":2\r\n", ":3\r\n"} {
			must.Succeed(t, s.send([]byte(reply)))
		}
		go func() { s.writing.Wait(); server.Close() }()
		if got, err := io.ReadAll(client); strings.Join(strings.Fields(string(got)), "") != ":1:2:3" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestReplyThatWasPartlyWrittenGoesOnWhereItStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		s := newWriter(accept(server))
		go func() { _, _ = client.Read(make([]byte, 2)) }()
		must.Succeed(t, s.send([]byte(":12345\r\n")))
		go func() { s.writing.Wait(); server.Close() }()
		if rest, err := io.ReadAll(client); string(rest) != "2345\r\n" {
			t.Errorf("the rest is %q, %v", rest, err)
		}
	})
}

func TestEachDirectWriteHasItsTimeAndThenGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		s, reply := newWriter(accept(server)), []byte(":1\r\n")
		for _, pause := range []time.Duration{0, 0, 0, 5 * directTimeout} {
			time.Sleep(pause)
			time.AfterFunc(directTimeout*9/10, func() { _, _ = client.Read(make([]byte, len(reply))) })
			if err := s.send(reply); err != nil || s.background {
				t.Errorf("after a pause of %v: background is %v, and the error %v", pause, s.background, err)
			}
		}
		began := time.Now()
		must.Succeed(t, s.send(reply))
		if took := time.Since(began); took > 2*directTimeout {
			t.Errorf("a reply that nobody reads held the connection for %v", took)
		}
		server.Close()
		s.writing.Wait()
	})
}

// heldSocket records writes. Those longer than maxDirectBytes wait for release.
type heldSocket struct {
	net.Conn
	release chan struct{}
	written strings.Builder
}

func (*heldSocket) SetWriteDeadline(time.Time) error { return nil }

func (s *heldSocket) Write(data []byte) (int, error) {
	if len(data) > maxDirectBytes {
		<-s.release
	}
	return s.written.Write(data)
}

func TestSmallReplyNeverOvertakesQueuedOnes(t *testing.T) {
	socket := &heldSocket{release: make(chan struct{})}
	s := newWriter(accept(socket))
	many := strings.Repeat(":1\r\n", maxDirectBytes)
	must.Succeed(t, errors.Join(s.send([]byte(many)), s.send([]byte(":2\r\n"))))
	close(socket.release)
	s.writing.Wait()
	if got := socket.written.String(); got != many+":2\r\n" {
		t.Errorf("the last reply is at byte %d of %d", strings.Index(got, ":2"), len(got))
	}
}

func TestFullQueueWaitsForTheClientToRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		socket := &heldSocket{release: make(chan struct{})}
		sent := make(chan error, 1)
		go func() { sent <- newWriter(accept(socket)).send(make([]byte, maxQueuedBytes+1)) }()
		synctest.Wait()
		if len(sent) > 0 {
			t.Error("the queue is full, and send has returned")
		}
		close(socket.release)
		if err := <-sent; err != nil {
			t.Error(err)
		}
	})
}

// accept returns socket as the listener of a new budget would.
func accept(socket net.Conn) net.Conn {
	conn, _ := budget.New(budget.Config{}).Listener(oneSocket{socket: socket}, budget.Redis).Accept()
	return conn
}

type oneSocket struct {
	net.Listener
	socket net.Conn
}

func (l oneSocket) Accept() (net.Conn, error) { return l.socket, nil }
