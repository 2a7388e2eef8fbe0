package page_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// cluster is running nodes, of which the first serves the page at url.
type cluster struct {
	url   string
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

func start(t *testing.T, size int, adminToken string, definitions ...ids.Definition) cluster {
	t.Helper()
	c := testcluster.Start(t, size, node.Config{AdminToken: adminToken}, definitions...)
	return cluster{
		url: "http://" + c.Nodes[0].HTTPAddress() + "/", nodes: c.Nodes,
		ids: idraftv1.NewIDServiceClient(c.Client.Conn()), admin: c.Admin,
	}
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
	reply, err := http.DefaultClient.Do(request)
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
