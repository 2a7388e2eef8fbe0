package workload

import (
	"context"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
)

// frontPace keeps the callers of the fronts light beside those of gRPC.
const frontPace = 30 * time.Millisecond

// Fronts is where a node serves HTTP and the Redis protocol.
type Fronts struct{ HTTP, Redis string }

// route is one way to draw through a front.
type route struct {
	name   string
	serves func(*sequence) bool
	// draw makes one request, and records it as c's.
	draw func(ctx context.Context, random *rand.Rand, c *connection, s *sequence)
}

func anySequence(*sequence) bool { return true }

func counter(s *sequence) bool { return s.Kind == ids.Counter }

func keyless(s *sequence) bool { return s.Mode != ids.Gapless }

// callFront starts one caller for the routes of a front, which is a node's if a is nil.
func (w *Workload) callFront(ctx context.Context, where string, routes []route, a *agent) {
	// A client for each route makes a route that never succeeds a doubt.
	clients := make([]*connection, len(routes))
	for i, r := range routes {
		clients[i] = w.enrollCaller(r.name+" on "+where, a != nil)
	}
	call := func(random *rand.Rand, i int, timeout time.Duration) {
		c := clients[i]
		s, done := w.pickServed(random, c, routes[i])
		defer done()
		if a != nil {
			a.calls.RLock()
			defer a.calls.RUnlock()
			if s.Kind == ids.Snowflake {
				c = a.holder
			}
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		routes[i].draw(ctx, random, c, s)
	}
	// Each route gets a turn before the faults, which may keep its node down for long.
	for i := range routes {
		call(rand.New(rand.NewPCG(w.cfg.Seed, uint64(i))), i, 2*time.Second)
	}
	w.repeat(frontPace, func(random *rand.Rand) { call(random, random.IntN(len(routes)), anyTimeout(random)) })
}

// pickServed is pick among all the sequences that r serves.
func (w *Workload) pickServed(random *rand.Rand, c *connection, r route) (s *sequence, done func()) {
	for {
		switch random.IntN(8) {
		case 0:
			s, done = anyOf(random, w.ofKind(ids.Snowflake)), func() {}
		case 1:
			s, done = anyOf(random, w.ofKind(ids.Scrambled)), func() {}
		default:
			s, done = w.pick(random, c, anyOf(random, modes))
		}
		if r.serves(s) {
			return s, done
		}
		done()
	}
}

func dial(ctx context.Context, address string) (net.Conn, error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// unknown marks a failure that does not tell whether the request took effect.
func unknown(cause any) error { return ids.ErrUnavailable.Errorf("%v", cause) }
