package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const adminToken = "the-admin-token-of-this-test"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster has one node.
type cluster struct {
	t        *testing.T
	endpoint string
	client   *client.Client
	admin    idraftv1.AdminServiceClient
	stop     func()
}

func startCluster(t *testing.T, counters ...string) *cluster {
	t.Helper()
	started := testcluster.Start(t, 1, node.Config{AdminToken: adminToken})
	n := started.Nodes[0]
	c := &cluster{t: t, endpoint: n.Endpoint(), client: started.Client, admin: started.Admin, stop: n.Stop}
	for _, name := range counters {
		must(t, c.client.Ensure(t.Context(), ids.DefineCounter(name)))
	}
	return c
}

// allow creates a token whose secret is its name.
func (c *cluster) allow(name string, sequences ...string) {
	c.t.Helper()
	_, err := c.admin.CreateToken(c.t.Context(), &idraftv1.CreateTokenRequest{
		Token: &idraftv1.Token{Name: name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: sequences}, Secret: name,
	})
	must(c.t, err)
}

func (c *cluster) revoke(name string) {
	c.t.Helper()
	_, err := c.admin.RevokeToken(c.t.Context(), &idraftv1.RevokeTokenRequest{Name: name})
	must(c.t, err)
}

type agent struct {
	*gateway.Agent
	t *testing.T
}

func (c *cluster) startAgent(token string) agent {
	c.t.Helper()
	a, err := gateway.StartAgent(gateway.AgentConfig{
		Client: client.Config{Endpoints: []string{c.endpoint}, Token: token}, HTTPListen: "127.0.0.1:0", RedisListen: "127.0.0.1:0",
	})
	must(c.t, err)
	testcluster.Run(c.t, a.Run)
	return agent{a, c.t}
}

func (a agent) post(token, path string) (status int, body string) {
	a.t.Helper()
	req, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, "http://"+a.HTTPAddress()+"/v1/sequences/"+path, nil)
	must(a.t, err)
	req.Header.Set("Accept", "text/plain")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := http.DefaultClient.Do(req)
	must(a.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(a.t, err)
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
