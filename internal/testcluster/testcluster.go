// Package testcluster runs a real cluster inside a test's process, on loopback or on a
// simulated network.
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
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	anyPort = "127.0.0.1:0"
	// timeoutPerNode, times the number of nodes, is the default election timeout on
	// loopback. A single node cannot miss a heartbeat, so it can have a short one and
	// start quickly.
	timeoutPerNode = 150 * time.Millisecond
)

// Cluster is a formed cluster, which serves until its test ends.
type Cluster struct {
	Nodes []Node
	// Client is unbuffered, and has the admin token if there is one.
	Client *client.Client
	Admin  idraftv1.AdminServiceClient
	// Network is nil unless the cluster is simulated.
	Network *simnet.Network
}

// Node is a running node with every front open.
type Node struct {
	*node.Node
	DataDir string
	// Stop returns when the node has stopped. It may be called twice.
	Stop func()
}

// Start forms a cluster on loopback ports that the system picks, and creates the given
// sequences. It fills in the names, directories and addresses of cfg.
func Start(t testing.TB, size int, cfg node.Config, sequences ...ids.Definition) Cluster {
	t.Helper()
	cfg.Listen, cfg.PeerListen, cfg.HTTPListen, cfg.RedisListen = anyPort, anyPort, anyPort, anyPort
	cfg.ElectionTimeout = cmp.Or(cfg.ElectionTimeout, time.Duration(size)*timeoutPerNode)
	return form(t, nil, size, cfg, sequences)
}

// Simulate is Start on a network in memory, for a test that runs in virtual time under
// synctest. It first moves the clock past the epochs of the Snowflake presets.
func Simulate(t testing.TB, size int, cfg node.Config, sequences ...ids.Definition) Cluster {
	t.Helper()
	time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
	return form(t, simnet.New(1, nil), size, cfg, sequences)
}

func form(t testing.TB, network *simnet.Network, size int, cfg node.Config, sequences []ids.Definition) Cluster {
	t.Helper()
	c := Cluster{Network: network}
	config := client.Config{Token: cfg.AdminToken, Unbuffered: true}
	if network != nil {
		config.Dial = network.Start("admin").Dial
	}
	for i := range size {
		name := fmt.Sprint("n", i+1)
		cfg.Name, cfg.DataDir = name, t.TempDir()
		if network != nil {
			cfg.Listen, cfg.PeerListen, cfg.HTTPListen, cfg.RedisListen = name+":1", name+":2", name+":3", name+":4"
			cfg.Network, cfg.Insecure = network.Start(name), true
		}
		n, err := node.Start(cfg)
		must.Succeed(t, err)
		c.Nodes = append(c.Nodes, Node{Node: n, DataDir: cfg.DataDir, Stop: Run(t, n.Run)})
		config.Endpoints = append(config.Endpoints, n.Endpoint())
	}
	_, err := operate.Init(t.Context(), config)
	must.Succeed(t, err)
	c.Client, err = client.New(config)
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, c.Client.Close()) })
	c.Admin = idraftv1.NewAdminServiceClient(c.Client.Conn())
	for _, definition := range sequences {
		must.Succeed(t, c.Client.Ensure(t.Context(), definition))
	}
	return c
}

// CreateToken creates a token that may allocate from the matching sequences, at rate
// IDs a second or, if that is 0, at any rate. Its secret is its name.
func (c Cluster) CreateToken(t *testing.T, name string, rate int64, patterns ...string) {
	t.Helper()
	c.putToken(t, &idraftv1.Token{Name: name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: patterns, Rate: rate})
}

// CreateTokenWithRole creates a token for the matching sequences. Its secret is its name.
func (c Cluster) CreateTokenWithRole(t *testing.T, name string, role idraftv1.TokenRole, patterns ...string) {
	t.Helper()
	c.putToken(t, &idraftv1.Token{Name: name, Role: role, Sequences: patterns})
}

func (c Cluster) putToken(t *testing.T, token *idraftv1.Token) {
	t.Helper()
	_, err := c.Admin.CreateToken(t.Context(), &idraftv1.CreateTokenRequest{Token: token, Secret: token.GetName()})
	must.Succeed(t, err)
}

// Run serves in the background until stop is called or the test ends. An error
// fails the test.
func Run(t testing.TB, serve func(context.Context) error) (stop func()) {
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
