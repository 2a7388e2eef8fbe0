package gateway_test

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/testcluster"
)

func counter(name string, mode ids.Mode) ids.Definition {
	def := ids.DefineCounter(name)
	def.Mode = mode
	return def
}

// Each way of asking has a sequence of its own, so that each must both learn and send
// what the agent has seen.
func TestAgentNoticesAClusterThatWentBackwards(t *testing.T) {
	t.Parallel()
	sequences := []ids.Definition{
		counter("next", ids.Ordered), counter("range", ids.Ordered), counter("incr", ids.Ordered), counter("foreign", ids.Ordered),
		counter("gapless-next", ids.Gapless), counter("gapless-range", ids.Gapless), counter("unique-range", ids.Unique),
	}
	var current atomic.Pointer[cluster]
	form := func() {
		c := startCluster(t, sequences...)
		c.CreateToken(t, "agent", 0, "*next", "*range", "incr")
		c.CreateToken(t, "caller", 0, "foreign")
		current.Store(&c)
	}
	form()
	config := current.Load().clientConfig("agent")
	config.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, current.Load().Nodes[0].Endpoint())
	}
	started, err := gateway.StartAgent(gateway.AgentConfig{Client: config, HTTPListen: "127.0.0.1:0", RedisListen: "127.0.0.1:0"})
	must.Succeed(t, err)
	testcluster.Run(t, started.Run)
	a := agent{started.Gateway, t, http.DefaultClient}
	redis := a.dialRedis()

	askAll := func(status int, reply, key string) {
		t.Helper()
		for _, path := range []string{"next/next?count=3", "range/range", "gapless-next/next#" + key, "gapless-range/range#" + key, "unique-range/range"} {
			a.want(status, "", path)
		}
		a.want(status, "caller", "foreign/next")
		redis(reply, "INCR", "incr")
	}
	askAll(http.StatusOK, ":1", "a")
	askAll(http.StatusOK, ":2", "b")
	askAll(http.StatusOK, ":3", "a") // a repeated key gets its old range, which is no step back

	first := current.Load()
	form()
	first.Nodes[0].Stop()
	askAll(http.StatusConflict, "-REFUSED the cluster has gone backwards", "c")
}

func TestAgentListsOrderedIDsAsANodeDoes(t *testing.T) {
	t.Parallel()
	def := counter("s", ids.Ordered)
	def.Start, def.Increment, def.Prefix, def.Width = 5, 10, "INV-", 4
	a := startCluster(t, def).startAgent(adminToken)
	if got := a.want(http.StatusOK, "", "s/next?count=2"); got != "INV-0005\nINV-0015" {
		t.Errorf("got %q", got)
	}
	if got := a.want(http.StatusOK, "", "s/next"); got != "INV-0025" {
		t.Errorf("got %q", got)
	}
	for _, query := range []string{"?count=0", "?count=100001", "#key"} {
		a.want(http.StatusBadRequest, "", "s/next"+query)
	}
	a.want(http.StatusNotFound, "", "missing/range")
}
