package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
)

// frontPace keeps the load on the fronts light compared with that on gRPC.
const frontPace = 30 * time.Millisecond

// Fronts is where a node serves HTTP and the Redis protocol.
type Fronts struct{ HTTP, Redis string }

// route is one way to take IDs through a front.
type route struct {
	name string
	// serves reports whether the route can be used on a sequence.
	serves func(*sequence) bool
	// draw makes one request, and records it as an operation of c.
	draw func(ctx context.Context, random *rand.Rand, c *connection, s *sequence)
}

func withoutSeries(s *sequence) bool { return !s.HasSeries() }

func hasShards(s *sequence) bool { return s.Shards != 0 }

func counter(s *sequence) bool { return s.Kind == ids.Counter && withoutSeries(s) && !hasShards(s) }

func keyless(s *sequence) bool { return s.Mode != ids.Gapless && withoutSeries(s) }

func keylessCounter(s *sequence) bool { return counter(s) && keyless(s) }

// startFrontCaller starts one caller that uses the routes of a front. a is the agent
// that serves the front, or nil if a node does.
func (w *Workload) startFrontCaller(ctx context.Context, where string, routes []route, a *agent) {
	// Each route is a client of its own in the history, so that a route which never
	// succeeds makes the run inconclusive.
	clients := make([]*connection, len(routes))
	for i, r := range routes {
		clients[i] = w.registerCaller(r.name+" on "+where, a != nil)
		if a != nil {
			clients[i].clock = a.clock
		}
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
		} else {
			if !w.gate.fronts.TryRLock() {
				return
			}
			defer w.gate.fronts.RUnlock()
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		routes[i].draw(ctx, random, c, s)
	}
	// Each route is used once before the faults begin, since they may keep its node
	// down for most of the run.
	for i := range routes {
		call(rand.New(rand.NewPCG(w.cfg.Seed, uint64(i))), i, 2*time.Second)
	}
	w.repeat(frontPace, func(random *rand.Rand) { call(random, random.IntN(len(routes)), randomTimeout(random)) })
}

// pickServed is like pick, but chooses among sequences of all kinds that r serves.
func (w *Workload) pickServed(random *rand.Rand, c *connection, r route) (s *sequence, done func()) {
	for {
		switch roll := random.IntN(10); {
		case roll == 2 && !w.cfg.External:
			s, done = w.pickSeries(random, anyOf(random, modes)), func() {}
		case roll == 3 && !w.cfg.External:
			s, done = anyOf(random, w.withRole(sharded)), func() {}
		case roll == 0:
			s, done = anyOf(random, w.ofKind(ids.Snowflake)), func() {}
		case roll == 1:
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

// unknown returns the error of an indeterminate call: one that may have taken effect.
func unknown(cause any) error { return ids.ErrUnavailable.Errorf("%v", cause) }

// agentLifetime is about how long an agent runs before it is restarted.
const agentLifetime = 2 * time.Second

// agent runs one agent after another on the same sockets.
type agent struct {
	cfg   gateway.AgentConfig
	clock *clock.Clock
	// calls is read-locked by each call, and write-locked to start the next agent.
	// Otherwise a call could be served by one agent and recorded as the previous one's.
	calls sync.RWMutex
	// holder is the history's client for the Snowflake IDs of the running agent. Each
	// agent has leases of its own, and so is a different holder.
	holder *connection
	stop   func()
	// failure is the last error from starting or running an agent.
	failure error
}

func (w *Workload) startAgent(ctx context.Context) error {
	// The agent uses its token on behalf of any caller, so its sockets go in a private
	// directory.
	dir, err := os.MkdirTemp("", "idraft-agent-")
	if err != nil {
		return err
	}
	a := &w.agent
	a.stop = func() {}
	w.cleanups = append(w.cleanups, func() {
		a.stop()
		_ = os.RemoveAll(dir)
	})
	a.cfg = gateway.AgentConfig{
		Client:     w.cfg.Client,
		HTTPListen: "unix:" + filepath.Join(dir, "http"), RedisListen: "unix:" + filepath.Join(dir, "redis"),
	}
	a.clock = w.newClock()
	a.cfg.Client.Unbuffered, a.cfg.Client.Runway, a.cfg.Client.Now = false, shortRunway, a.clock.Now
	if w.restartAgent(ctx); a.failure != nil {
		return fmt.Errorf("start an agent: %w", a.failure)
	}
	w.startFrontCaller(ctx, "the agent", w.httpRoutes(a.cfg.HTTPListen), a)
	w.startFrontCaller(ctx, "the agent", w.redisRoutes(a.cfg.RedisListen), a)
	w.repeat(max(agentLifetime, w.cfg.Duration/maxHolderStarts), func(*rand.Rand) { w.restartAgent(ctx) })
	return nil
}

// restartAgent stops the agent while calls are in flight, and starts another.
func (w *Workload) restartAgent(ctx context.Context) {
	a := &w.agent
	a.stop()
	a.calls.Lock()
	defer a.calls.Unlock()
	a.holder = w.registerCaller(fmt.Sprint("agent ", w.holders.Add(1)), true)
	started, err := gateway.StartAgent(a.cfg)
	if err != nil {
		a.failure = err
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- started.Run(ctx) }()
	a.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			a.failure = err
		}
	})
}
