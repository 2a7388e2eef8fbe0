package gateway

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/gateway/internal/proxy"
	"github.com/idraft/idraft/internal/listen"
)

// DefaultSocketMode lets the agent's user and group connect to its Unix sockets.
const DefaultSocketMode fs.FileMode = 0o660

// agentDrain is how long a stopping agent lets requests in progress finish.
const agentDrain = time.Second

// AgentConfig describes an agent.
type AgentConfig struct {
	// Client says how to reach the cluster. Callers that give no token have the
	// rights of its token.
	Client client.Config
	// HTTPListen and RedisListen are loopback addresses or unix:PATH. One of them may be
	// empty.
	HTTPListen, RedisListen string
	SocketMode              fs.FileMode
	// RedisCreate and LeafSnowflake are as in [Config].
	RedisCreate   bool
	LeafSnowflake string
	// MemoryBudget bounds the bytes of calls in progress; the default is [budget.DefaultBytes].
	MemoryBudget int64
	// Logger defaults to none.
	Logger *slog.Logger
}

// Agent runs the fronts beside an application, and keeps runways and leases for it.
type Agent struct {
	*Gateway
	proxy *proxy.Monitor
}

// StartAgent begins to serve, whether or not the cluster is up. The caller must
// then call Run.
func StartAgent(cfg AgentConfig) (*Agent, error) {
	if cfg.HTTPListen == "" && cfg.RedisListen == "" {
		return nil, ids.ErrInvalid.Errorf("the agent needs --http-listen or --redis-listen, such as unix:/run/idraft/redis.sock")
	}
	if err := cmp.Or(checkLocal("--http-listen", cfg.HTTPListen), checkLocal("--redis-listen", cfg.RedisListen)); err != nil {
		return nil, err
	}
	p, err := proxy.New(cfg.Client)
	if err != nil {
		return nil, err
	}
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	logger := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	callers := budget.New(budget.Config{Bytes: cfg.MemoryBudget, Logger: logger, Metrics: metrics})
	monitor := proxy.NewMonitor(p, logger, metrics)
	fronts := Config{
		Conn: budgeted{monitor, callers}, RedisCreate: cfg.RedisCreate, LeafSnowflake: cfg.LeafSnowflake, Logger: logger,
		Routes: map[string]http.Handler{
			"GET /livez":  Probe(func() error { return nil }),
			"GET /readyz": Probe(p.Ready),
			// No metric of an agent names a sequence, so they need no token.
			"GET /metrics": Metrics(metrics),
		},
	}
	if fronts.HTTP, err = cfg.listen("--http-listen", cfg.HTTPListen, callers, budget.HTTP); err == nil {
		fronts.Redis, err = cfg.listen("--redis-listen", cfg.RedisListen, callers, budget.Redis)
	}
	if err != nil {
		listen.Close(fronts.HTTP)
		return nil, errors.Join(err, p.Close())
	}
	a := &Agent{Gateway: Start(fronts), proxy: monitor}
	logger.Info("started", "http", a.HTTPAddress(), "redis", a.RedisAddress())
	return a, nil
}

func checkLocal(flag, address string) error {
	if !listen.IsLocal(address) {
		return ids.ErrInvalid.Errorf("%s %s is beyond loopback, and an agent lends its token to whoever reaches it: use loopback or unix:PATH", flag, address)
	}
	return nil
}

func (cfg AgentConfig) listen(flag, address string, callers *budget.Budget, protocol budget.Front) (net.Listener, error) {
	return listen.Front{Flag: flag, Address: address, Budget: callers, Protocol: protocol, SocketMode: cmp.Or(cfg.SocketMode, DefaultSocketMode)}.Open()
}

// Run serves until ctx ends or a front fails, and then releases the agent's leases.
func (a *Agent) Run(ctx context.Context) (err error) {
	watch, stopWatching := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { a.proxy.Watch(watch) })
	select {
	case <-ctx.Done():
	case err = <-a.Failed():
	}
	stopWatching()
	watching.Wait()
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), agentDrain)
	defer cancel()
	a.Stop(drain)
	return errors.Join(err, a.proxy.Close())
}
