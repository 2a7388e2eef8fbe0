package budget

import (
	"cmp"
	"container/list"
	"net"
	"sync"

	"github.com/idraft/idraft/ids"
)

const (
	// DefaultConnections is the default for [Config.Connections].
	DefaultConnections = 10_000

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
	places      int
	tokenNeeded bool

	mu        sync.Mutex
	strangers strangers
	fronts    []*listener
}

func newLobby(room int64, cfg Config) *lobby {
	return &lobby{places: cmp.Or(cfg.Connections, DefaultConnections), tokenNeeded: cfg.TokenNeeded, strangers: strangers{room: room}}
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
	f := &listener{Listener: inner, budget: b, name: front.name, cost: max(front.bytes, l.strangers.minCost())}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fronts = append(l.fronts, f)
	return f
}

// add puts c on a list. The caller holds l.mu.
func (l *lobby) add(c *Conn, rank Rank, to *list.List) {
	c.rank.Store(int32(rank))
	c.list, c.element = to, to.PushBack(c)
	if rank == Stranger {
		l.strangers.cost += c.front.cost
	}
	c.budget.report.count(c, +1)
}

func (l *lobby) leave(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(c)
}

// remove takes c off its list, if it is on one. The caller holds l.mu.
func (l *lobby) remove(c *Conn) {
	if c.list == nil {
		return
	}
	c.list.Remove(c.element)
	c.list = nil
	if c.Rank() == Stranger {
		l.strangers.cost -= c.front.cost
		c.stopTimeout()
	}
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
	add(&l.strangers.silent)
	add(&l.strangers.talking)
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
// place: its connection stays among the strangers, where a newcomer may replace it, but is
// not timed out.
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
	case c.list == nil, c.Rank() >= max(rank, Guest): // closed or admitted meanwhile
		return nil, true
	case rank == Stranger:
		c.stopTimeout()
		return nil, true
	case rank == Admin, c.Rank() == Guest, !full:
	case rank == TokenHolder && lists[Guest].Len() > 0:
		guest = lists[Guest].Front().Value.(*Conn)
		l.remove(guest)
	default:
		return nil, false
	}
	l.remove(c)
	l.add(c, rank, &lists[rank])
	return guest, true
}
