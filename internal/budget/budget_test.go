package budget

import (
	"context"
	"errors"
	"math"
	"net"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	mb        = 1 << 20
	testBytes = 128 * mb
)

// sockets is a listener whose every Accept yields a new socket.
type sockets struct{ net.Listener }

func (sockets) Accept() (net.Conn, error) { return new(socket), nil }

// socket has a client that never stops sending.
type socket struct {
	net.Conn
	closed atomic.Bool
}

func (*socket) Read(p []byte) (int, error) { return len(p), nil }
func (*socket) RemoteAddr() net.Addr       { return new(net.TCPAddr) }
func (s *socket) Close() error             { s.closed.Store(true); return nil }

func accept(t *testing.T, front net.Listener) *Conn {
	t.Helper()
	conn, err := front.Accept()
	must.Succeed(t, err)
	t.Cleanup(func() { conn.Close() })
	return ConnOf(conn)
}

func isClosed(c *Conn) bool { return c.Conn.(*socket).closed.Load() }

// fill makes claims of one size until the next would have to wait.
func fill(t *testing.T, b *Budget, bytes int64) (claims []*Claim) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for {
		claim := b.NewClaim(nil)
		if claim.Cover(ended, bytes, TokenHolder) != nil {
			return claims
		}
		claims = append(claims, claim)
	}
}

// start covers bytes in the background, and returns once that has ended or waits.
func start(t *testing.T, b *Budget, bytes int64) <-chan error {
	done := make(chan error, 1)
	go func() { done <- b.NewClaim(nil).Cover(t.Context(), bytes, TokenHolder) }()
	synctest.Wait()
	return done
}

func TestAFloodLeavesRoomForSmallerCallsAndAdmins(t *testing.T) {
	b := New(Config{Bytes: testBytes})
	for _, bytes := range []int64{20 * mb, mb, mb / 4, mb / 16, mb / 64} {
		if len(fill(t, b, bytes)) == 0 {
			t.Errorf("larger calls left no room for one of %d bytes", bytes)
		}
	}
	must.Succeed(t, b.NewClaim(nil).Cover(t.Context(), Cost(&idraftv1.NextRequest{Count: new(int64(10))}), Guest))
	if used := b.used.Load(); used > testBytes {
		t.Errorf("%d bytes are used", used)
	}
	must.Succeed(t, b.NewClaim(nil).Cover(t.Context(), testBytes, Admin))
}

func TestACallWaitsBrieflyAndIsThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Bytes: testBytes})
		claims := fill(t, b, 20*mb)
		began := time.Now()
		first, second := start(t, b, 20*mb), start(t, b, 20*mb)
		time.Sleep(time.Second)
		claims[0].Release()
		must.Succeed(t, <-first)
		if err := <-second; !errors.Is(err, ids.ErrLimit) || time.Since(began) != maxWait {
			t.Errorf("after %v: %v", time.Since(began), err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := b.NewClaim(nil).Cover(ctx, 20*mb, TokenHolder); !errors.Is(err, ErrFull) || ctx.Err() != nil {
			t.Errorf("got %v, with the caller's context at %v", err, ctx.Err())
		}
		if used := b.used.Load(); used != int64(len(claims))*20*mb {
			t.Errorf("%d bytes are used by %d claims", used, len(claims))
		}
	})
}

func TestASmallerWaiterPassesAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Bytes: testBytes})
		claims := fill(t, b, mb)
		for refused := false; !refused; {
			refused = len(start(t, b, 20*mb)) > 0
		}
		if waiting := b.queued.Load(); waiting != testBytes/8/waiterBytes {
			t.Errorf("%d calls wait", waiting)
		}
		small := start(t, b, mb)
		claims[0].Release()
		must.Succeed(t, <-small)
	})
}

func TestTheSmallestBudgetServesTheLargestCall(t *testing.T) {
	b := New(Config{Bytes: MinBytes})
	claim := b.NewClaim(nil)
	must.Succeed(t, claim.Cover(t.Context(), Cost(&idraftv1.NextRequest{Count: new(int64(ids.MaxListed))}), Guest))
	claim.Release()
	if used := b.used.Load(); used != 0 {
		t.Errorf("%d bytes stay used", used)
	}
	for _, count := range []int64{math.MinInt64, -1, ids.MaxListed + 1, math.MaxInt64} {
		if cost := Cost(&idraftv1.NextRequest{Count: &count}); cost != 0 {
			t.Errorf("the invalid count %d costs %d", count, cost)
		}
	}
}

func TestTheDefaultFollowsTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for limit, want := range map[int64]int64{math.MaxInt64: 96 * mb, 1024 * mb: 96 * mb, 200 * mb: 50 * mb, 16 * mb: MinBytes} {
		debug.SetMemoryLimit(limit)
		if got := DefaultBytes(); got != want {
			t.Errorf("under a limit of %d: %d, want %d", limit, got, want)
		}
	}
}

func TestTheLargestHoldersAreClosedAtOnce(t *testing.T) {
	b := New(Config{Bytes: testBytes})
	front := b.Listener(sockets{}, Redis)
	small, large, last := accept(t, front), accept(t, front), accept(t, front)
	small.Hold(mb)
	large.Hold(100 * mb)
	if isClosed(large) || large.MayBuffer() || large.AllowCall() == nil {
		t.Error("a holder below the limit must stay open, and get nothing more")
	}
	last.Hold(20 * mb)
	if isClosed(small) || !isClosed(large) || isClosed(last) {
		t.Errorf("closed: small %v, large %v, last %v", isClosed(small), isClosed(large), isClosed(last))
	}
	large.Hold(mb)
	large.Free(100 * mb)
	if used := b.used.Load(); used != 21*mb {
		t.Errorf("%d bytes are used", used)
	}
}

func TestASlowHolderIsClosedOnlyForAnotherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Bytes: testBytes})
		front := b.Listener(sockets{}, GRPC)
		slow, busy, idle := accept(t, front), accept(t, front), accept(t, front)
		slow.Hold(30 * mb)
		busy.Hold(31 * mb)
		idle.Hold(300)
		other := accept(t, front)
		other.Hold(29 * mb)
		time.Sleep(time.Hour)
		if isClosed(slow) {
			t.Fatal("closed although nobody lacked room")
		}
		done := start(t, b, 20*mb)
		for len(done) == 0 {
			busy.Free(4 * mb)
			busy.Hold(4 * mb)
			slow.Free(1000) // small calls beside the unread replies do not save it
			slow.Hold(1000)
			time.Sleep(100 * time.Millisecond)
		}
		must.Succeed(t, <-done)
		if !isClosed(slow) || isClosed(busy) || isClosed(other) {
			t.Errorf("closed: slow %v, busy %v, one that was not in the way %v", isClosed(slow), isClosed(busy), isClosed(other))
		}

		// While a new holder has its second, nobody is closed in its place.
		accept(t, front).Hold(40 * mb)
		must.Succeed(t, <-start(t, b, mb/4))
		<-start(t, b, 20*mb)
		if isClosed(idle) {
			t.Error("an idle stream's connection was closed")
		}
	})
}
