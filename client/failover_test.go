package client

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestMovesOnFromAFaultyNode(t *testing.T) {
	for fault, inflict := range map[string]func(*fakeNode){
		"dead":   func(n *fakeNode) { n.server.Stop() },
		"paused": (*fakeNode).pause,
	} {
		for _, state := range []string{"cold", "warm"} {
			runVirtual(t, fault+" "+state, func(t *testing.T) {
				cluster := newFakeCluster()
				a, b := cluster.start(t), cluster.start(t)
				b.setLeader(a.endpoint)
				c := connect(t, Config{}, a, b)
				s := c.Sequence("ordered")
				if state == "warm" {
					next(t, s)
				}
				inflict(a)
				for range 5 {
					next(t, s)
					equal(t, "node despite the hint", c.router.current.Load().endpoint, b.endpoint)
				}
			})
		}
	}
}

func TestGivingUpKeepsTheServersMessage(t *testing.T) {
	const timeout = 400 * time.Millisecond
	for _, name := range []string{"unique", "ordered"} {
		runVirtual(t, name, func(t *testing.T) {
			cluster := newFakeCluster()
			a, dead, paused := cluster.start(t), cluster.start(t), cluster.start(t)
			a.failAlways(refuse(ids.ErrUnavailable, "no leader: 1 of 3 voters"))
			dead.server.Stop()
			paused.pause()
			err := nextError(t.Context(), connect(t, Config{Timeout: timeout}, a, dead, paused).Sequence(name))
			wantError(t, err, ids.ErrUnavailable, context.DeadlineExceeded)
			wantErrorText(t, err, "no leader: 1 of 3 voters")
			equal(t, "timeout sent fits", a.received()[0].GetTimeout().AsDuration() <= timeout, true)
		})
	}
}

func TestRetryPolicy(t *testing.T) {
	p := newRetryPolicy(3)
	for _, want := range []time.Duration{0, 0, 5, 0, 0, 10, 0, 0, 20, 0, 0, 40, 0, 0, 50} {
		equal(t, "pause after a quick failure", p.failed(0), want*time.Millisecond)
	}
	for _, want := range []time.Duration{1, 1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 8, 8} {
		equal(t, "attempt timeout", p.attemptTimeout, want*time.Second)
		equal(t, "pause after a timeout", p.failed(p.attemptTimeout), 0)
	}
	p.succeeded(1500 * time.Millisecond)
	equal(t, "attempt timeout after a slow success", p.attemptTimeout, 3*time.Second)
	p.succeeded(time.Millisecond)
	equal(t, "attempt timeout after a quick success", p.attemptTimeout, time.Second)
}

// Behind a load balancer, a new connection may reach a node that still answers.
func TestASilentConnectionToTheOnlyEndpointIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		s := connect(t, Config{}, cluster.start(t)).Sequence("ordered")
		next(t, s)
		cluster.network.silence()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must.Succeed(t, nextError(ctx, s))
	})
}
