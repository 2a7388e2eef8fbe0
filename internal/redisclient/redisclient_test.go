package redisclient

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

// echoClient returns a client whose server echoes, so that a test chooses a reply by sending it.
func echoClient(t *testing.T, sharedContext bool) *Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.Copy(conn, conn)
			conn.Close()
		}
	}()
	c := &Client{Address: listener.Addr().String(), SharedContext: sharedContext}
	t.Cleanup(c.Close)
	return c
}

func TestEachReplyIsToldApartAndLeavesNothingForTheNextCommand(t *testing.T) {
	c := echoClient(t, false)
	for reply, want := range map[string]error{
		"-NOTFOUND orders\r\n":    ErrorReply("NOTFOUND orders"),
		"$1\r\n7\r\n":             ErrUnexpectedReply,
		":seven\r\n":              ErrUnexpectedReply,
		strings.Repeat(":", 5000): ErrUnexpectedReply,
	} {
		if _, err := c.Do(t.Context(), []byte(reply)); !errors.Is(err, want) {
			t.Errorf("%.20q gave %v, want %v", reply, err, want)
		}
		if id, err := c.Do(t.Context(), []byte(":42\r\n")); id != 42 || err != nil {
			t.Errorf("after %.20q: %d, %v", reply, id, err)
		}
	}
}

func TestTheEndOfAContextDropsAnUnfinishedReply(t *testing.T) {
	for _, shared := range []bool{false, true} {
		c := echoClient(t, shared)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err := c.Do(ctx, []byte(":4"))
		cancel()
		if _, next := c.Receive(); !errors.As(err, new(net.Error)) || !errors.Is(next, net.ErrClosed) {
			t.Errorf("shared %v: got %v and then %v", shared, err, next)
		}
		if id, err := c.Do(t.Context(), []byte(":2\r\n")); id != 2 || err != nil {
			t.Errorf("shared %v: the next call gave %d, %v", shared, id, err)
		}
	}
}

func TestACallAllocatesNothing(t *testing.T) {
	c, reply := echoClient(t, true), []byte(":9223372036854775807\r\n")
	if allocations := testing.AllocsPerRun(1000, func() { _, _ = c.Do(t.Context(), reply) }); allocations > 0 {
		t.Errorf("%v allocations a call", allocations)
	}
}
