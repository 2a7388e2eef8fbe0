package gateway_test

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/internal/gateway/internal/proxy"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const adminToken = "the-admin-token-of-this-test"

// cluster has one node.
type cluster struct {
	t        *testing.T
	endpoint string
	client   *client.Client
	admin    idraftv1.AdminServiceClient
	stop     func()
	// agentHost is set for a simulated cluster.
	agentHost *simnet.Process
}

func startCluster(t *testing.T, counters ...string) *cluster {
	t.Helper()
	started := testcluster.Start(t, 1, node.Config{AdminToken: adminToken})
	n := started.Nodes[0]
	c := &cluster{t: t, endpoint: n.Endpoint(), client: started.Client, admin: started.Admin, stop: n.Stop}
	c.create(counters)
	return c
}

// simulateCluster is startCluster on a network in memory, for a test in virtual time.
func simulateCluster(t *testing.T, counters ...string) *cluster {
	t.Helper()
	time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))) // past the epochs of the Snowflake presets
	network := simnet.New(1, nil)
	n, err := node.Start(node.Config{
		Name: "n1", DataDir: t.TempDir(), Listen: "n1:1", PeerListen: "n1:2", AdminToken: adminToken, Insecure: true, Network: network.Start("n1"),
	})
	must.Succeed(t, err)
	c := &cluster{t: t, endpoint: n.Endpoint(), stop: testcluster.Run(t, n.Run), agentHost: network.Start("agent")}
	config := client.Config{Endpoints: []string{c.endpoint}, Token: adminToken, Unbuffered: true, Dial: network.Start("admin").Dial}
	_, err = operate.Init(t.Context(), config)
	must.Succeed(t, err)
	c.client, err = client.New(config)
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, c.client.Close()) })
	c.admin = idraftv1.NewAdminServiceClient(c.client.Conn())
	c.create(counters)
	return c
}

func (c *cluster) create(counters []string) {
	c.t.Helper()
	for _, name := range counters {
		must.Succeed(c.t, c.client.Ensure(c.t.Context(), ids.DefineCounter(name)))
	}
}

// allow creates a token whose secret is its name.
func (c *cluster) allow(name string, sequences ...string) {
	c.t.Helper()
	_, err := c.admin.CreateToken(c.t.Context(), &idraftv1.CreateTokenRequest{
		Token: &idraftv1.Token{Name: name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: sequences}, Secret: name,
	})
	must.Succeed(c.t, err)
}

func (c *cluster) revoke(name string) {
	c.t.Helper()
	_, err := c.admin.RevokeToken(c.t.Context(), &idraftv1.RevokeTokenRequest{Name: name})
	must.Succeed(c.t, err)
}

type agent struct {
	*gateway.Gateway
	t    *testing.T
	http *http.Client
}

func (c *cluster) startAgent(token string) agent {
	c.t.Helper()
	a, err := gateway.StartAgent(gateway.AgentConfig{
		Client: client.Config{Endpoints: []string{c.endpoint}, Token: token}, HTTPListen: "127.0.0.1:0", RedisListen: "127.0.0.1:0",
	})
	must.Succeed(c.t, err)
	testcluster.Run(c.t, a.Run)
	return agent{a.Gateway, c.t, http.DefaultClient}
}

// simulateAgent serves an agent's HTTP front for a simulated cluster.
func (c *cluster) simulateAgent(token string) agent {
	c.t.Helper()
	r, err := proxy.New(client.Config{Endpoints: []string{c.endpoint}, Token: token, Dial: c.agentHost.Dial})
	must.Succeed(c.t, err)
	listener, err := c.agentHost.Listen("tcp", "agent:1")
	must.Succeed(c.t, err)
	g := gateway.Start(gateway.Config{Conn: r, HTTP: listener, Logger: slog.New(slog.DiscardHandler)})
	c.t.Cleanup(func() {
		g.Stop(c.t.Context())
		must.Succeed(c.t, r.Close())
	})
	return agent{g, c.t, &http.Client{Transport: &http.Transport{DialContext: c.agentHost.Dial, DisableKeepAlives: true}}}
}

func (a agent) post(token, path string) (status int, body string) {
	a.t.Helper()
	req, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, "http://"+a.HTTPAddress()+"/v1/sequences/"+path, nil)
	must.Succeed(a.t, err)
	req.Header.Set("Accept", "text/plain")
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

// await polls for what the agent does not announce.
func (a agent) await(status int, token, path string) {
	a.t.Helper()
	poll := time.Tick(50 * time.Millisecond)
	for range 200 {
		if got, _ := a.post(token, path); got == status {
			return
		}
		<-poll
	}
	a.want(status, token, path)
}
