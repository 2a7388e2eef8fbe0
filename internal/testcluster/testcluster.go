// Package testcluster runs a real cluster inside a test's process, on loopback
// ports that the system picks.
package testcluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	anyPort = "127.0.0.1:0"
	// timeoutPerNode lets a lone node, which has nobody to lose, start quickly.
	timeoutPerNode = 150 * time.Millisecond
)

// Cluster serves until its test ends.
type Cluster struct {
	Nodes []Node
	// Client is unbuffered, and has the admin token if there is one.
	Client *client.Client
	Admin  idraftv1.AdminServiceClient
}

// Node has every front open.
type Node struct {
	*node.Node
	// Stop returns when the node has stopped. It may be called twice.
	Stop func()
}

// Start forms a cluster that has the given sequences. It fills in the names,
// directories and addresses of cfg.
func Start(t *testing.T, size int, cfg node.Config, sequences ...ids.Definition) Cluster {
	t.Helper()
	cfg.Listen, cfg.PeerListen, cfg.HTTPListen, cfg.RedisListen = anyPort, anyPort, anyPort, anyPort
	cfg.ElectionTimeout = cmp.Or(cfg.ElectionTimeout, time.Duration(size)*timeoutPerNode)
	var c Cluster
	config := client.Config{Token: cfg.AdminToken, Unbuffered: true}
	for i := range size {
		cfg.Name, cfg.DataDir = fmt.Sprint("n", i+1), t.TempDir()
		n, err := node.Start(cfg)
		must.Succeed(t, err)
		c.Nodes = append(c.Nodes, Node{Node: n, Stop: Run(t, n.Run)})
		config.Endpoints = append(config.Endpoints, n.Endpoint())
	}
	_, err := operate.Init(t.Context(), config)
	must.Succeed(t, err)
	c.Client, err = client.New(config)
	must.Succeed(t, err)
	t.Cleanup(func() { c.Client.Close() })
	c.Admin = idraftv1.NewAdminServiceClient(c.Client.Conn())
	for _, definition := range sequences {
		must.Succeed(t, c.Client.Ensure(t.Context(), definition))
	}
	return c
}

// Run serves in the background until stop is called or the test ends. An error
// fails the test.
func Run(t *testing.T, serve func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := serve(ctx); err != nil {
			t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}
