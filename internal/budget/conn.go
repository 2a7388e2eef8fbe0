package budget

import (
	"cmp"
	"container/list"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/ids"
)

// What happens as the held bytes grow, in eighths of the budget.
const (
	// Above sweepAbove, the largest claim finds no room. A call that finds none has the
	// slow connections closed.
	sweepAbove = 3
	// Above buffersUpTo, connections queue no more replies than they must.
	buffersUpTo = 4
	// Above callsUpTo, connections that have several calls open get no more.
	callsUpTo = 6
	// Above shedAbove, the largest holders are closed at once, until shedTo is left.
	shedAbove = 7
	shedTo    = 5
)

const (
	sweepInterval = 250 * time.Millisecond
	// A connection is slow if it has not freed half of what it held slowAfter ago.
	slowAfter = time.Second
)

// Conn is a client's connection.
type Conn struct {
	net.Conn
	budget *Budget
	front  *listener

	// talked is set once the client has sent a byte.
	talked atomic.Bool
	// rank is written under the lobby's lock, which also guards the four fields after it.
	rank atomic.Int32
	// list is the lobby's list that has element, or nil once the connection has left.
	list    *list.List
	element *list.Element
	// safeUntil is the end of a stranger's grace.
	safeUntil time.Time
	timeout   *time.Timer

	mu    sync.Mutex
	holds holdings
	// closed is set as done is closed.
	closed bool
	done   chan struct{}

	// mark is what the connection held at markedAt.
	mark     holdings
	markedAt time.Time
}

// holdings is the bytes that a connection holds, and all that it has freed so far.
type holdings struct{ held, freed int64 }

// ConnOf returns the Conn beneath conn, which must come from a listener of a Budget. It
// looks through TLS, and through any other wrapper with a method NetConn.
func ConnOf(conn net.Conn) *Conn {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return ConnOf(wrapper.NetConn())
	}
	return conn.(*Conn)
}

// Hold counts bytes that stay in memory until the client reads or writes. If too many
// are held, it closes the connections that hold the most, and c may be one of them.
func (c *Conn) Hold(bytes int64) {
	b := c.budget
	c.mu.Lock()
	if !c.closed {
		c.holds.held += bytes
		b.held.Add(bytes)
		b.used.Add(bytes)
	}
	c.mu.Unlock()
	if b.held.Load() > b.eighths(shedAbove) {
		b.shed()
	}
}

// Free undoes a Hold. Closing the connection frees everything.
func (c *Conn) Free(bytes int64) {
	c.mu.Lock()
	bytes = min(bytes, c.holds.held)
	c.holds.held -= bytes
	c.holds.freed += bytes
	c.mu.Unlock()
	c.budget.held.Add(-bytes)
	c.budget.release(bytes)
}

// MayBuffer reports whether there is room for buffers that only make the connection faster.
func (c *Conn) MayBuffer() bool { return c.budget.heldAtMost(buffersUpTo) }

// errManyCalls is retried, since an election can pile up calls that are each harmless.
var errManyCalls = ids.ErrUnavailable.Errorf("the server has used its memory budget for calls in progress: try again, or on another node")

// AllowCall returns an error unless there is room for one more call on a connection that
// has several open already.
func (c *Conn) AllowCall() error {
	b := c.budget
	if b.heldAtMost(callsUpTo) && b.used.Load() < b.limit {
		return nil
	}
	b.report.refusedForMemory()
	return errManyCalls
}

// Close closes the connection, and gives up its place and all that it holds.
func (c *Conn) Close() error {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		close(c.done)
	}
	held := c.holds.held
	c.mu.Unlock()
	c.Free(held)
	c.budget.lobby.leave(c)
	return c.Conn.Close()
}

// CloseWrite closes the sending half of the connection, as TCP and Unix sockets can. The
// Redis front uses it to end its replies while it still reads.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// evict closes the connection, and reports why.
func (c *Conn) evict(why eviction) {
	c.budget.report.evicted(c, why)
	_ = c.Close()
}

// heldAtMost reports whether at most n eighths of the budget are held. If not, it makes
// room for a later caller.
func (b *Budget) heldAtMost(n int64) bool {
	if b.held.Load() <= b.eighths(n) {
		return true
	}
	b.sweep()
	return false
}

type holder struct {
	conn *Conn
	holdings
}

// holders returns the connections that hold bytes, the largest holder first.
func (b *Budget) holders() (found []holder) {
	for _, c := range b.lobby.all() {
		c.mu.Lock()
		if c.holds.held > 0 {
			found = append(found, holder{c, c.holds})
		}
		c.mu.Unlock()
	}
	slices.SortFunc(found, func(a, b holder) int { return cmp.Compare(b.held, a.held) })
	return found
}

// shed closes the largest holders, whether or not they are slow.
func (b *Budget) shed() {
	b.evicting.Lock()
	defer b.evicting.Unlock()
	if b.held.Load() <= b.eighths(shedAbove) {
		return // another goroutine was first
	}
	for _, h := range b.holders() {
		if b.held.Load() > b.eighths(shedTo) {
			h.conn.evict(heldMemory)
		}
	}
}

// sweep looks at the largest holders, which are in the way of the largest claim, and closes
// those that are slow. Smaller ones are spared, since an idle stream looks slow too.
// It runs only when somebody lacks room, so a slow client that harms nobody is left alone.
func (b *Budget) sweep() {
	if b.held.Load() <= b.eighths(sweepAbove) || !b.evicting.TryLock() {
		return
	}
	defer b.evicting.Unlock()
	now := time.Now()
	if now.Sub(b.lastSweep) < sweepInterval {
		return
	}
	b.lastSweep = now
	excess := b.held.Load() - b.eighths(sweepAbove)
	for _, h := range b.holders() {
		if excess <= 0 {
			return
		}
		excess -= h.held
		c := h.conn
		switch {
		case h.freed-c.mark.freed >= c.mark.held/2:
			c.mark, c.markedAt = h.holdings, now
		case now.Sub(c.markedAt) >= slowAfter:
			c.evict(heldMemory)
		}
	}
}
