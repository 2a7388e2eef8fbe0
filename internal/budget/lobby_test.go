package budget

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestStrangersAreTimedOutWhereATokenIsNeeded(t *testing.T) {
	for _, needed := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			front := New(Config{TokenNeeded: needed, Logger: slog.New(slog.NewTextHandler(&log, nil))}).Listener(sockets{}, HTTP)
			idle, other, probe, known := accept(t, front), accept(t, front), accept(t, front), accept(t, front)
			time.Sleep(strangerTimeout - 1)
			must.Succeed(t, errors.Join(probe.Admit(Stranger), known.Admit(TokenHolder)))
			if isClosed(idle) {
				t.Error("closed early")
			}
			time.Sleep(time.Hour)
			synctest.Wait()
			if isClosed(idle) != needed || isClosed(other) != needed || isClosed(probe) || isClosed(known) {
				t.Errorf("token needed: %v; closed: idle %v, probe %v, known %v", needed, isClosed(idle), isClosed(probe), isClosed(known))
			}
			if lines := strings.Count(log.String(), "no valid token"); needed && lines != 1 {
				t.Errorf("want one line for both connections:\n%s", &log)
			}
		})
	}
}

func TestANewcomerReplacesTheOldestStranger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Bytes: MinBytes})
		redis, http := b.Listener(sockets{}, Redis), b.Listener(sockets{}, HTTP)
		known, probe := accept(t, redis), accept(t, redis)
		must.Succeed(t, known.Admit(Guest))
		var idle []*Conn
		for b.lobby.strangers.cost < b.lobby.strangers.room {
			idle = append(idle, accept(t, redis))
		}
		for _, c := range []*Conn{probe, idle[0]} {
			_, err := c.Read(make([]byte, 1))
			must.Succeed(t, err)
		}
		began := time.Now()
		accept(t, http)
		if waited := time.Since(began); waited != silentGrace {
			t.Errorf("the newcomer waited %v", waited)
		}
		if isClosed(idle[0]) || !isClosed(idle[1]) || isClosed(idle[2]) || isClosed(probe) {
			t.Errorf("closed: talking %v, oldest silent %v, next %v, probe %v", isClosed(idle[0]), isClosed(idle[1]), isClosed(idle[2]), isClosed(probe))
		}

		for !isClosed(idle[0]) {
			must.Succeed(t, probe.Admit(Stranger))
			_, err := accept(t, redis).Read(make([]byte, 1))
			must.Succeed(t, err)
		}
		if waited := time.Since(began); waited < talkingGrace || isClosed(known) || !isClosed(probe) {
			t.Errorf("a talking stranger was replaced after %v; a guest too: %v; one that keeps probing: %v", waited, isClosed(known), isClosed(probe))
		}
	})
}

func TestPlaces(t *testing.T) {
	b := New(Config{Connections: 2})
	front := b.Listener(sockets{}, GRPC)
	admit := func(rank Rank) (*Conn, error) {
		c := accept(t, front)
		return c, c.Admit(rank)
	}
	wantRefusal := func(rank Rank) {
		t.Helper()
		if _, err := admit(rank); !errors.Is(err, ids.ErrUnavailable) || !strings.Contains(err.Error(), "--max-connections") {
			t.Errorf("%v: %v", rank, err)
		}
	}
	older, _ := admit(Guest)
	newer, _ := admit(Guest)
	wantRefusal(Guest)
	holder, err := admit(TokenHolder)
	if err != nil || !isClosed(older) || isClosed(newer) {
		t.Errorf("%v; closed: older %v, newer %v", err, isClosed(older), isClosed(newer))
	}
	must.Succeed(t, newer.Admit(TokenHolder))
	wantRefusal(TokenHolder)

	for i := range adminPlaces + 1 {
		if admin, err := admit(Admin); err != nil || (admin.Rank() == Admin) != (i < adminPlaces) {
			t.Fatalf("admin %d is a %v: %v", i, admin.Rank(), err)
		}
	}
	_, err = admit(Stranger)
	must.Succeed(t, errors.Join(err, accept(t, b.Listener(sockets{}, HTTP)).Admit(Guest), holder.Close()))
	_, err = admit(Guest)
	must.Succeed(t, err)
}

func TestAConnectionCanBeHalfClosed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must.Succeed(t, err)
	defer client.Close()
	must.Succeed(t, accept(t, New(Config{}).Listener(listener, Redis)).CloseWrite())
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("the client got %v, want the end", err)
	}
}
