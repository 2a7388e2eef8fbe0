package simnet

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// link is a connection from host a to host b, on which the message "bad" has the given fate.
type link struct {
	*Network
	a, b      *Process
	near, far net.Conn
}

func newLink(t *testing.T, fate Fate) link {
	l := link{Network: New(1, func(string) func(Message) Fate {
		return func(m Message) Fate {
			if string(m.Data) == "bad" {
				return fate
			}
			return Fate{}
		}
	})}
	l.a, l.b = l.Start("a"), l.Start("b")
	listener, err := l.b.Listen("tcp", "b:1")
	if err == nil {
		l.near, err = l.a.Dial(t.Context(), "tcp", "b:1")
	}
	if err == nil {
		l.far, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// wantRead reads for up to a second, or until the stream ends.
func wantRead(t *testing.T, conn net.Conn, want string, wantErr error) {
	t.Helper()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	if got, err := io.ReadAll(conn); string(got) != want || !errors.Is(err, wantErr) {
		t.Errorf("read %q and %v, want %q and %v", got, err, want, wantErr)
	}
}

func TestFates(t *testing.T) {
	for name, c := range map[string]struct {
		fate Fate
		want string
		err  error
	}{
		"delivery":    {Fate{}, "one bad two", nil},
		"short delay": {Fate{Delay: time.Second / 2}, "one bad two", nil},
		"long delay":  {Fate{Delay: 2 * time.Second}, "one ", os.ErrDeadlineExceeded},
		"silence":     {Fate{Loss: Silence}, "one ", os.ErrDeadlineExceeded},
		"truncation":  {Fate{Loss: Truncation}, "one ba", os.ErrDeadlineExceeded},
		"reset":       {Fate{Loss: Reset}, "one ", syscall.ECONNRESET},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLink(t, c.fate)
				for _, text := range []string{"one ", "bad", " two"} {
					_, _ = io.WriteString(l.near, text)
				}
				l.near.Close()
				wantRead(t, l.far, c.want, c.err)
			})
		})
	}
}

func TestACutHoldsUpDataAndDialsUntilItHeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink(t, Fate{})
		heal := l.Isolate("b")
		_, _ = io.WriteString(l.near, "one")
		wantRead(t, l.far, "", os.ErrDeadlineExceeded)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := l.a.Dial(ctx, "tcp", "b:1"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a dial across the cut gave %v", err)
		}
		heal()
		wantRead(t, l.far, "one", os.ErrDeadlineExceeded)
	})
}

func TestAPausedProcessSendsOnceItResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink(t, Fate{})
		resume := l.a.Pause()
		go func() { _, _ = io.WriteString(l.near, "one") }()
		wantRead(t, l.far, "", os.ErrDeadlineExceeded)
		resume()
		wantRead(t, l.far, "one", os.ErrDeadlineExceeded)
	})
}

func TestAKilledProcessHangsUpAndRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink(t, Fate{})
		_, _ = io.WriteString(l.far, "last words")
		l.b.Kill()
		wantRead(t, l.near, "last words", nil)
		if _, err := l.a.Dial(t.Context(), "tcp", "b:1"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a dial gave %v", err)
		}
	})
}
