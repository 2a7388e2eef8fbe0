package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/internal/gateway/internal/httpapi"
	"github.com/idraft/idraft/internal/gateway/internal/page"
	"github.com/idraft/idraft/internal/gateway/internal/resp"
	"github.com/idraft/idraft/internal/listen"
)

// Config configures a Gateway.
type Config struct {
	// Conn answers the fronts' calls. Each call has its caller's token in its outgoing
	// metadata.
	Conn grpc.ClientConnInterface
	// HTTP and Redis are listeners of a budget, or nil for a front that is off. The Gateway
	// closes them.
	HTTP, Redis net.Listener
	// Routes are further HTTP handlers to serve, by their patterns. They count as probes,
	// which are served however many connections are open.
	Routes map[string]http.Handler
	// RedisCreate lets INCR create a sequence that is missing.
	RedisCreate bool
	// RedisRecheck, unless 0, replaces [backend.DefaultRecheck]. A node can afford a shorter one,
	// since it answers from its own state.
	RedisRecheck time.Duration
	// LeafSnowflake names the sequence behind Leaf's Snowflake route, if any.
	LeafSnowflake string
	Logger        *slog.Logger
}

// Gateway is a running set of fronts.
type Gateway struct {
	// Routes is all that the HTTP front serves, by pattern.
	Routes map[string]http.Handler

	cfg    Config
	http   *http.Server
	redis  *resp.Server
	failed chan error
}

// Start begins to serve.
func Start(cfg Config) *Gateway {
	api := backend.New(cfg.Conn)
	api.Recheck = cmp.Or(cfg.RedisRecheck, api.Recheck)
	g := &Gateway{Routes: httpapi.Routes(api, cfg.LeafSnowflake), cfg: cfg, redis: resp.NewServer(api, cfg.RedisCreate), failed: make(chan error, 2)}
	maps.Copy(g.Routes, page.Routes(api))
	maps.Copy(g.Routes, cfg.Routes)
	mux := http.NewServeMux()
	for pattern, handler := range g.Routes {
		if cfg.Routes[pattern] != nil {
			handler = asProbe(handler)
		}
		mux.Handle(pattern, handler)
	}
	g.http = &http.Server{
		Handler:           httpapi.RefuseUncleanPaths(claiming(mux)),
		ConnContext:       withConn,
		ErrorLog:          slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    16 << 10,
	}
	g.serve(cfg.HTTP, g.http.Serve)
	g.serve(cfg.Redis, g.redis.Serve)
	return g
}

func (g *Gateway) serve(listener net.Listener, serve func(net.Listener) error) {
	if listener == nil {
		return
	}
	go func() {
		if err := serve(listener); err != nil && !errors.Is(err, http.ErrServerClosed) {
			g.failed <- err
		}
	}()
}

// HTTPAddress returns where the HTTP front listens, or "".
func (g *Gateway) HTTPAddress() string { return address(g.cfg.HTTP) }

// RedisAddress returns where the Redis front listens, or "".
func (g *Gateway) RedisAddress() string { return address(g.cfg.Redis) }

func address(listener net.Listener) string {
	if listener == nil {
		return ""
	}
	return listener.Addr().String()
}

// Failed yields the error of a front that has stopped by itself.
func (g *Gateway) Failed() <-chan error { return g.failed }

// Stop lets requests in progress finish until ctx ends, and then closes their
// connections. The addresses are free when it returns.
func (g *Gateway) Stop(ctx context.Context) {
	if g.http.Shutdown(ctx) != nil {
		_ = g.http.Close()
	}
	g.redis.Stop(ctx)
	listen.Close(g.cfg.HTTP, g.cfg.Redis) // the servers' goroutines may not have come to it
}

// Probe returns a handler for a health check. It answers 200 while check returns nil,
// and otherwise 503 with the reason.
func Probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
