package budget

import (
	"container/list"
	"net"
	"syscall"
	"time"
)

const (
	// strangerTimeout is how long a connection has to show a token where one is needed.
	strangerTimeout = 10 * time.Second
	// A stranger is safe from newcomers for silentGrace, in which a client sends its first
	// byte, and then for talkingGrace, in which it ends a handshake and makes a call.
	// Meanwhile newcomers wait in the kernel's queue, so longer times would delay probes.
	silentGrace  = 250 * time.Millisecond
	talkingGrace = time.Second
	// acceptPause is how often a newcomer looks for room.
	acceptPause = 5 * time.Millisecond
)

// strangers is the connections of all fronts on which no caller has been recognised. The
// lobby's lock guards it.
type strangers struct {
	// silent and talking hold *Conn, in the order in which their grace ends.
	silent, talking list.List
	// cost is what they count for together, and room what they may.
	cost, room int64
}

// minCost returns the least that a stranger counts for. It leaves them a quarter of the
// file descriptors, or they could take those that snapshots and peers need.
func (s *strangers) minCost() int64 {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return 0
	}
	return int64(uint64(s.room) / max(1, files.Cur/4))
}

// replaceable returns a stranger whose grace has ended, a silent one if possible, or nil.
func (s *strangers) replaceable() *Conn {
	for _, oldest := range []*list.Element{s.silent.Front(), s.talking.Front()} {
		if oldest != nil && !time.Now().Before(oldest.Value.(*Conn).safeUntil) {
			return oldest.Value.(*Conn)
		}
	}
	return nil
}

// Accept returns a stranger, once there is room for it.
func (f *listener) Accept() (net.Conn, error) {
	socket, err := f.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &Conn{Conn: socket, budget: f.budget, front: f, done: make(chan struct{})}
	for {
		switch entered, oldest := f.budget.lobby.enter(c); {
		case entered:
			return c, nil
		case oldest == nil:
			time.Sleep(acceptPause)
		default:
			oldest.evict(replaced)
		}
	}
}

// enter adds c to the strangers if there is room. Otherwise it may remove one of them,
// which must then be closed.
func (l *lobby) enter(c *Conn) (entered bool, removed *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.strangers.cost >= l.strangers.room {
		if removed = l.strangers.replaceable(); removed != nil {
			l.remove(removed)
		}
		return false, removed
	}
	l.add(c, Stranger, &l.strangers.silent)
	c.safeUntil = time.Now().Add(silentGrace)
	if l.tokenNeeded {
		c.timeout = time.AfterFunc(strangerTimeout, func() { c.evict(timedOut) })
	}
	return true, nil
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.talked.Load() {
		c.talked.Store(true)
		c.budget.lobby.heard(c)
	}
	return n, err
}

// heard gives a stranger its second grace. There is no third, or connections that keep
// probing could lock out every newcomer.
func (l *lobby) heard(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.list == &l.strangers.silent {
		c.list.Remove(c.element)
		c.list = &l.strangers.talking
		c.element, c.safeUntil = c.list.PushBack(c), time.Now().Add(talkingGrace)
	}
}

func (c *Conn) stopTimeout() {
	if c.timeout != nil {
		c.timeout.Stop()
	}
}
