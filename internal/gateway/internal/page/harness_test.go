package page_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// cluster is running nodes, of which the first serves the page at url.
type cluster struct {
	url   string
	http  *http.Client
	nodes []testcluster.Node
	ids   idraftv1.IDServiceClient
	admin idraftv1.AdminServiceClient
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, adminToken string, definitions ...ids.Definition) cluster {
	t.Helper()
	t.Parallel()
	c := testcluster.Start(t, 1, node.Config{AdminToken: adminToken}, definitions...)
	return cluster{
		url: "http://" + c.Nodes[0].HTTPAddress() + "/", http: http.DefaultClient, nodes: c.Nodes,
		ids: idraftv1.NewIDServiceClient(c.Client.Conn()), admin: c.Admin,
	}
}

// simulate forms a cluster on a network in memory, for a test in virtual time.
// It sets up no gRPC clients.
func simulate(t *testing.T, size int) cluster {
	t.Helper()
	network := simnet.New(1, nil)
	config := client.Config{Dial: network.Start("operator").Dial}
	c := cluster{url: "http://n1:3/", http: &http.Client{Transport: &http.Transport{DialContext: config.Dial, DisableKeepAlives: true}}}
	for i := range size {
		name := fmt.Sprint("n", i+1)
		n, err := node.Start(node.Config{
			Name: name, DataDir: t.TempDir(), Listen: name + ":1", PeerListen: name + ":2", HTTPListen: name + ":3",
			Insecure: true, Network: network.Start(name),
		})
		check(t, err)
		c.nodes = append(c.nodes, testcluster.Node{Node: n, Stop: testcluster.Run(t, n.Run)})
		config.Endpoints = append(config.Endpoints, n.Endpoint())
	}
	_, err := operate.Init(t.Context(), config)
	check(t, err)
	return c
}

type response struct {
	status int
	header http.Header
	body   string
}

func (c cluster) get(t *testing.T, query, authorization string) response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.url+query, nil)
	check(t, err)
	request.Header.Set("Authorization", authorization)
	reply, err := c.http.Do(request)
	check(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	check(t, err)
	return response{reply.StatusCode, reply.Header, string(body)}
}

func snowflake(t *testing.T, name string) ids.Definition {
	t.Helper()
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	check(t, err)
	return ids.DefineSnowflake(name, layout)
}
