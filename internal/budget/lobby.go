package budget

import (
	"cmp"
	"container/list"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// DefaultConnections is the default for [Config.Connections].
	DefaultConnections = 10_000

	// strangerTimeout is how long a connection has to show a token where one is needed.
	strangerTimeout = 10 * time.Second
	// strangerGrace is how long a stranger is safe from newcomers. Meanwhile they wait in
	// the kernel's queue. It is enough for a handshake and a first call, and short enough
	// for that queue to turn over within the timeout of a probe.
	strangerGrace = 250 * time.Millisecond
	// adminPlaces is how many places each front has for admins, beyond those of all callers.
	adminPlaces = 100
	// tlsBytes is about what TLS adds to a connection.
	tlsBytes = 24 << 10
)

// Rank says whose a connection is.
type Rank int32

const (
	// Stranger is a connection on which no caller has been recognised.
	Stranger Rank = iota
	// Guest is a caller without a token, where that is allowed.
	Guest
	// TokenHolder has shown a valid token.
	TokenHolder
	// Admin has been allowed a call that only admins may make.
	Admin

	ranks
)

func (r Rank) String() string { return [ranks]string{"stranger", "guest", "token", "admin"}[r] }

// Front is a protocol that clients speak.
type Front struct {
	name string
	// bytes is about what one connection costs, with the few small calls that it may have
	// open without holding anything.
	bytes int64
}

// The fronts.
var (
	GRPC  = Front{"grpc", 48 << 10}
	HTTP  = Front{"http", 32 << 10}
	Redis = Front{"redis", 16 << 10}
)

// WithTLS returns the front as it is with TLS.
func (f Front) WithTLS() Front { return Front{f.name, f.bytes + tlsBytes} }

// lobby keeps the connections of all fronts, by rank.
type lobby struct {
	// room is the bytes that strangers may cost, and minCost the least that one counts for.
	room, minCost int64
	places        int
	tokenNeeded   bool

	mu sync.Mutex
	// strangers holds *Conn, the oldest first, and costing what they cost together.
	strangers list.List
	costing   int64
	fronts    []*listener
}

func newLobby(room int64, cfg Config) *lobby {
	l := &lobby{room: room, places: cmp.Or(cfg.Connections, DefaultConnections), tokenNeeded: cfg.TokenNeeded}
	// Strangers get at most a quarter of the file descriptors, or they could take those
	// that snapshots and peers need.
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		l.minCost = int64(uint64(room) / max(1, files.Cur/4))
	}
	return l
}

// listener is one front.
type listener struct {
	net.Listener
	budget *Budget
	name   string
	// cost is what each of its strangers counts for.
	cost int64
	// admitted holds the *Conn of each rank but Stranger, the oldest first. The lobby's
	// lock guards it.
	admitted [ranks]list.List
}

// Listener returns a listener whose connections are of type *Conn, and count against b.
func (b *Budget) Listener(inner net.Listener, front Front) net.Listener {
	l := b.lobby
	f := &listener{Listener: inner, budget: b, name: front.name, cost: max(front.bytes, l.minCost)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fronts = append(l.fronts, f)
	return f
}

// Accept returns a stranger, once there is room for it.
func (f *listener) Accept() (net.Conn, error) {
	socket, err := f.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &Conn{Conn: socket, budget: f.budget, front: f}
	for {
		oldest, safeFor := f.budget.lobby.enter(c)
		switch {
		case oldest == nil:
			return c, nil
		case safeFor > 0:
			time.Sleep(min(safeFor, strangerGrace/25)) // another may leave sooner
		default:
			oldest.evict(replaced)
		}
	}
}

// enter adds c to the strangers if there is room. Otherwise it returns the oldest, and how
// much is left of its grace. One with none left has been removed, and must be closed.
func (l *lobby) enter(c *Conn) (oldest *Conn, safeFor time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first := l.strangers.Front(); first != nil && l.costing+c.front.cost > l.room {
		oldest = first.Value.(*Conn)
		if safeFor = strangerGrace - time.Since(oldest.since); safeFor <= 0 {
			l.remove(oldest)
		}
		return oldest, safeFor
	}
	c.element, c.since = l.strangers.PushBack(c), time.Now()
	l.costing += c.front.cost
	c.budget.report.count(c, +1)
	if l.tokenNeeded {
		c.timeout = time.AfterFunc(strangerTimeout, func() { c.evict(timedOut) })
	}
	return nil, 0
}

func (l *lobby) leave(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(c)
}

// remove takes c off its list, if it is on one. The caller holds l.mu.
func (l *lobby) remove(c *Conn) {
	if c.element == nil {
		return
	}
	if c.Rank() == Stranger {
		l.strangers.Remove(c.element)
		l.costing -= c.front.cost
		c.stopTimeout()
	} else {
		c.front.admitted[c.Rank()].Remove(c.element)
	}
	c.element = nil
	c.budget.report.count(c, -1)
}

// all returns the open connections.
func (l *lobby) all() (conns []*Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	add := func(from *list.List) {
		for e := from.Front(); e != nil; e = e.Next() {
			conns = append(conns, e.Value.(*Conn))
		}
	}
	add(&l.strangers)
	for _, f := range l.fronts {
		for rank := range f.admitted {
			add(&f.admitted[rank])
		}
	}
	return conns
}

// Rank returns the highest rank with which c has been admitted.
func (c *Conn) Rank() Rank { return Rank(c.rank.Load()) }

// Admit says whose call has arrived on c, and returns an error if the call must be refused
// because the front has no place for its connection. c may be nil.
//
// Admins have places of their own, and are served even without one. A token's holder takes
// the place of a guest if it must. The rank Stranger stands for a probe, which needs no
// place: its connection stays among the strangers, but is not timed out.
func (c *Conn) Admit(rank Rank) error {
	if c == nil || c.Rank() >= max(rank, Guest) {
		return nil
	}
	l := c.budget.lobby
	guest, admitted := l.admit(c, rank)
	if guest != nil {
		guest.evict(replaced)
	}
	if admitted {
		return nil
	}
	c.budget.report.refusedForConnections(c)
	// Unlike ErrLimit, this makes a client try another node.
	return ids.ErrUnavailable.Errorf("the server has its limit of %d connections: try another node, or raise --max-connections", l.places)
}

// admit gives c a place, and returns the guest, if any, that must be closed for it.
func (l *lobby) admit(c *Conn, rank Rank) (guest *Conn, admitted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lists := &c.front.admitted
	full := lists[Guest].Len()+lists[TokenHolder].Len() >= l.places
	if rank == Admin && lists[Admin].Len() >= adminPlaces {
		if rank = TokenHolder; full && c.Rank() == Stranger {
			rank = Stranger
		}
	}
	switch {
	case c.element == nil, c.Rank() >= max(rank, Guest): // closed or admitted meanwhile
		return nil, true
	case rank == Stranger:
		c.stopTimeout()
		c.since = time.Now()
		l.strangers.MoveToBack(c.element)
		return nil, true
	case rank == Admin, c.Rank() == Guest, !full:
	case rank == TokenHolder && lists[Guest].Len() > 0:
		guest = lists[Guest].Front().Value.(*Conn)
		l.remove(guest)
	default:
		return nil, false
	}
	l.remove(c)
	c.rank.Store(int32(rank))
	c.element = lists[rank].PushBack(c)
	c.budget.report.count(c, +1)
	return guest, true
}

func (c *Conn) stopTimeout() {
	if c.timeout != nil {
		c.timeout.Stop()
	}
}
