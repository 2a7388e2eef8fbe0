package rig

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

// echoLink returns a connection from node a, through a proxy, to a node b that echoes.
func echoLink(t *testing.T) (*network, net.Conn) {
	t.Helper()
	back, backErr := net.Listen("tcp", "127.0.0.1:0")
	front, frontErr := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, errors.Join(backErr, frontErr))
	go func() {
		if conn, err := back.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()
	n := newNetwork()
	n.serve(front, "b", back.Addr().String())
	conn, err := net.Dial("tcp", front.Addr().String())
	must.Succeed(t, err)
	t.Cleanup(func() {
		n.close()
		_, _ = conn.Close(), back.Close()
	})
	const hello = "\x00\x15" + `{"from":{"name":"a"}}`
	send(t, conn, hello)
	expect(t, conn, hello)
	return n, conn
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must.Succeed(t, err)
}

func receive(conn net.Conn, size int, timeout time.Duration) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(timeout))
	got := make([]byte, size)
	_, err := io.ReadFull(conn, got)
	return string(got), err
}

func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	if got, err := receive(conn, len(want), 10*time.Second); err != nil || got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func from(name string) func(Flow) bool { return func(f Flow) bool { return f.From == name } }

func TestBlackHolesComposeAndLoseNothing(t *testing.T) {
	n, conn := echoLink(t)
	for _, lift := range []func() bool{n.impose(Rule{Match: from("a")}), n.impose(Rule{Match: from("b")})} {
		send(t, conn, "ab")
		if _, err := receive(conn, 1, 50*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("a black hole gave %v", err)
		}
		lift()
	}
	send(t, conn, "c")
	expect(t, conn, "ababc")
}

func TestReset(t *testing.T) {
	n, conn := echoLink(t)
	lift := n.impose(Rule{Match: from("a"), Reset: true})
	send(t, conn, "x")
	if _, err := receive(conn, 1, 10*time.Second); err == nil || errors.Is(err, os.ErrDeadlineExceeded) || !lift() {
		t.Fatalf("a reset gave %v, or was not counted", err)
	}
}

func TestDelayHitsOnlyWhatItMatches(t *testing.T) {
	n, conn := echoLink(t)
	const delay = 30 * time.Millisecond
	lift, liftOther := n.impose(Rule{Match: from("b"), Delay: delay}), n.impose(Rule{Match: from("c")})
	start := time.Now()
	send(t, conn, "x")
	expect(t, conn, "x")
	if took, hit, otherHit := time.Since(start), lift(), liftOther(); took < delay || !hit || otherHit {
		t.Errorf("took %v; the delay hit: %v; a rule for another node hit: %v", took, hit, otherHit)
	}
}
