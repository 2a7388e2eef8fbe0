package client

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// Behind a load balancer, a new connection may reach a node that still answers.
func TestASilentConnectionToTheOnlyEndpointIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		s := connect(t, Config{}, cluster.start(t)).Sequence("ordered")
		next(t, s)
		cluster.network.silence()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		check(t, nextError(ctx, s))
	})
}
