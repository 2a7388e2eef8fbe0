package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/internal/gateway/internal/proxy"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/internal/redisclient"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const adminToken = "the-admin-token-of-this-test"

// cluster is a cluster of one node that asks for tokens.
type cluster struct {
	testcluster.Cluster
	t *testing.T
}

func startCluster(t *testing.T, sequences ...ids.Definition) cluster {
	t.Helper()
	return cluster{testcluster.Start(t, 1, node.Config{AdminToken: adminToken}, sequences...), t}
}

func simulateCluster(t *testing.T, sequences ...ids.Definition) cluster {
	t.Helper()
	return cluster{testcluster.Simulate(t, 1, node.Config{AdminToken: adminToken}, sequences...), t}
}

func (c cluster) clientConfig(token string) client.Config {
	return client.Config{Endpoints: []string{c.Nodes[0].Endpoint()}, Token: token}
}

func (c cluster) revoke(name string) {
	c.t.Helper()
	_, err := c.Admin.RevokeToken(c.t.Context(), &idraftv1.RevokeTokenRequest{Name: name})
	must.Succeed(c.t, err)
}

type agent struct {
	*gateway.Gateway
	t    *testing.T
	http *http.Client
}

func (c cluster) startAgent(token string) agent {
	c.t.Helper()
	a, err := gateway.StartAgent(gateway.AgentConfig{
		Client: c.clientConfig(token), HTTPListen: "127.0.0.1:0", RedisListen: "127.0.0.1:0",
	})
	must.Succeed(c.t, err)
	testcluster.Run(c.t, a.Run)
	return agent{a.Gateway, c.t, http.DefaultClient}
}

// simulateAgent serves an agent's HTTP front for a simulated cluster.
func (c cluster) simulateAgent(token string) agent {
	c.t.Helper()
	host, config := c.Network.Start("agent"), c.clientConfig(token)
	config.Dial = host.Dial
	p, err := proxy.New(config)
	must.Succeed(c.t, err)
	listener, err := host.Listen("tcp", "agent:1")
	must.Succeed(c.t, err)
	g := gateway.Start(gateway.Config{Conn: p, HTTP: budget.New(budget.Config{}).Listener(listener, budget.HTTP), Logger: slog.New(slog.DiscardHandler)})
	c.t.Cleanup(func() {
		g.Stop(c.t.Context())
		must.Succeed(c.t, p.Close())
	})
	return agent{g, c.t, &http.Client{Transport: &http.Transport{DialContext: host.Dial, DisableKeepAlives: true}}}
}

// post sends a request. What follows a # in path is sent as the request key.
func (a agent) post(token, path string) (status int, body string) {
	a.t.Helper()
	path, key, hasKey := strings.Cut(path, "#")
	req, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, "http://"+a.HTTPAddress()+"/v1/sequences/"+path, nil)
	must.Succeed(a.t, err)
	req.Header.Set("Accept", "text/plain")
	if hasKey {
		req.Header.Set("Idempotency-Key", key)
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := a.http.Do(req)
	must.Succeed(a.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must.Succeed(a.t, err)
	return reply.StatusCode, strings.TrimSpace(string(text))
}

func (a agent) want(status int, token, path string) (body string) {
	a.t.Helper()
	got, body := a.post(token, path)
	if got != status {
		a.t.Fatalf("%s with token %q: got %d %s, want %d", path, token, got, body, status)
	}
	return body
}

// await repeats a request until it gets status.
func (a agent) await(status int, token, path string) {
	a.t.Helper()
	what := fmt.Sprintf("status %d from %s with token %q", status, path, token)
	must.Succeed(a.t, poll.Until(a.t.Context(), 10*time.Second, what, must.Hold(func() bool {
		got, _ := a.post(token, path)
		return got == status
	})))
}

func (a agent) connectRedis() net.Conn {
	conn, err := net.Dial("tcp", a.RedisAddress())
	must.Succeed(a.t, err)
	a.t.Cleanup(func() { _ = conn.Close() })
	must.Succeed(a.t, conn.SetDeadline(time.Now().Add(must.Timeout)))
	return conn
}

// dialRedis returns a function that sends a command and checks how its reply begins.
func (a agent) dialRedis() func(want string, command ...string) {
	conn := a.connectRedis()
	replies := bufio.NewReader(conn)
	return func(want string, command ...string) {
		a.t.Helper()
		_, err := conn.Write(redisclient.Command(command...))
		must.Succeed(a.t, err)
		if got, err := replies.ReadString('\n'); !strings.HasPrefix(got, want) {
			a.t.Fatalf("%v: got %q, %v, want %q", command, got, err, want)
		}
	}
}
