package listen

import (
	"errors"
	"io"
	"net"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestConnectionPastTheLimitIsClosedAtOnce(t *testing.T) {
	listener, err := Front{Address: "127.0.0.1:0", Limit: 1}.Open()
	must.Succeed(t, err)
	defer listener.Close()
	accepted := make(chan net.Conn)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accepted <- conn
		}
	}()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		must.Succeed(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}

	dial()
	first := <-accepted
	if _, err := dial().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("the second connection got %v, want its end", err)
	}
	must.Succeed(t, first.Close())
	dial()
	must.Succeed(t, (<-accepted).Close())
}

func TestAConnectionCanBeHalfClosed(t *testing.T) {
	listener, err := Front{Address: "127.0.0.1:0", Limit: 1}.Open()
	must.Succeed(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must.Succeed(t, err)
	defer client.Close()
	server, err := listener.Accept()
	must.Succeed(t, err)
	defer server.Close()
	must.Succeed(t, server.(interface{ CloseWrite() error }).CloseWrite())
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("the client got %v, want the end", err)
	}
}
