package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/idraft/idraft/internal/gateway"
)

// agentLife is about how long an agent runs before it is restarted.
const agentLife = 2 * time.Second

// agent is a succession of agents on the same sockets.
type agent struct {
	cfg gateway.AgentConfig
	// calls is read-locked by each call, so that it cannot reach the successor of its holder.
	calls sync.RWMutex
	// holder stands for the running agent's Snowflake leases.
	holder *connection
	stop   func()
	// failure is the last error from starting or running one.
	failure error
}

func (w *Workload) callAgent(ctx context.Context) error {
	// The agent lends its token to any caller, so its sockets are private.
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
	a.cfg.Client.Unbuffered, a.cfg.Client.Runway, a.cfg.Client.Now = false, shortRunway, w.newClock().Now
	if w.restartAgent(ctx); a.failure != nil {
		return fmt.Errorf("start an agent: %w", a.failure)
	}
	w.callFront(ctx, "the agent", w.httpRoutes(a.cfg.HTTPListen), a)
	w.callFront(ctx, "the agent", w.redisRoutes(a.cfg.RedisListen), a)
	w.repeat(max(agentLife, w.cfg.Duration/generations), func(*rand.Rand) { w.restartAgent(ctx) })
	return nil
}

// restartAgent stops the agent under its callers, and starts another.
func (w *Workload) restartAgent(ctx context.Context) {
	a := &w.agent
	a.stop()
	a.calls.Lock()
	defer a.calls.Unlock()
	a.holder = w.enrollCaller(fmt.Sprint("agent ", w.holders.Add(1)), true)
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
