// Package idrafttest runs a real idraft cluster inside a test's process, as
// `idraft dev --ephemeral --port 0 --apply FILE` does.
//
// The cluster has one node, listens on free loopback ports and needs no token. Each one starts
// empty, so tests may run in parallel, and get the same IDs as each other.
package idrafttest

import (
	"context"
	"errors"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/apply"
	"github.com/idraft/idraft/internal/devcluster"
)

// Cluster is a running cluster.
type Cluster struct {
	// Endpoints has the gRPC addresses, as [client.Config] takes them.
	Endpoints []string
	// HTTP has the base URLs of the HTTP API, such as http://127.0.0.1:40123.
	HTTP []string
	// Redis has the HOST:PORT addresses of the Redis protocol.
	Redis []string
	// Client is closed with the cluster. It is unbuffered, so a counter's IDs come one after another.
	Client *client.Client

	running *devcluster.Cluster
}

// New starts a cluster that is closed when the test ends. It fails the test if [Start] fails.
func New(t testing.TB, files ...string) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), files...)
	if err != nil {
		t.Fatalf("idrafttest: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("idrafttest: %v", err)
		}
	})
	return c
}

// Start starts a cluster where there is no test to tie it to, as in TestMain. It returns once the
// cluster serves and has the sequences of the named files, which are as for `idraft apply`.
// ctx bounds only the start. The caller must call [Cluster.Close].
func Start(ctx context.Context, files ...string) (*Cluster, error) {
	definitions := make([]*apply.File, len(files))
	for i, path := range files {
		var err error
		if definitions[i], err = apply.ReadFile(path); err != nil {
			return nil, err
		}
	}
	running, err := devcluster.Start(ctx, devcluster.Config{Nodes: 1, RedisCreate: true})
	if err != nil {
		return nil, err
	}
	for _, file := range definitions {
		if _, err := running.Apply(ctx, file); err != nil {
			return nil, errors.Join(err, running.Close())
		}
	}
	return &Cluster{Endpoints: running.Endpoints, HTTP: running.HTTP, Redis: running.Redis, Client: running.Client, running: running}, nil
}

// Close stops the cluster and removes its data. A test may call it early, to see how its
// application bears an outage. Calling it again does no harm.
func (c *Cluster) Close() error { return c.running.Close() }
