package client_test

import (
	"context"
	"os"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
)

// startCluster runs a cluster of one node in this process.
func startCluster() (endpoint string, stop func()) {
	dir, err := os.MkdirTemp("", "idraft-example")
	must(err)
	n, err := node.Start(node.Config{
		Name: "n1", DataDir: dir, Listen: "127.0.0.1:0", PeerListen: "127.0.0.1:0", ElectionTimeout: 50 * time.Millisecond,
	})
	must(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- n.Run(ctx) }()
	_, err = operate.Init(ctx, client.Config{Endpoints: []string{n.Endpoint()}})
	must(err)
	return n.Endpoint(), func() {
		cancel()
		must(<-stopped)
		must(os.RemoveAll(dir))
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
