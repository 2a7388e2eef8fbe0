package page_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// cluster is running nodes, of which the first serves the page at url.
type cluster struct {
	url   string
	stop  []func()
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
	var c cluster
	config := client.Config{Token: adminToken}
	for i := range size {
		n, err := node.Start(node.Config{
			Name: fmt.Sprint("n", i+1), DataDir: t.TempDir(), Listen: "127.0.0.1:0", PeerListen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0",
			AdminToken: adminToken, ElectionTimeout: time.Duration(size) * 150 * time.Millisecond,
		})
		check(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = n.Run(ctx) })
		t.Cleanup(running.Wait)
		c.stop = append(c.stop, func() { cancel(); running.Wait() })
		config.Endpoints = append(config.Endpoints, n.Endpoint())
		if i == 0 {
			c.url = "http://" + n.HTTPAddress() + "/"
		}
	}
	_, err := operate.Init(t.Context(), config)
	check(t, err)
	caller, err := client.New(config)
	check(t, err)
	t.Cleanup(func() { caller.Close() })
	c.ids, c.admin = idraftv1.NewIDServiceClient(caller.Conn()), idraftv1.NewAdminServiceClient(caller.Conn())
	for _, def := range definitions {
		check(t, caller.Ensure(t.Context(), def))
	}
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
