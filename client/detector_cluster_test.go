package client_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
)

// The old leader still takes the client's calls, so only a ping that needs a quorum round shows
// that it cannot serve.
func TestLeavesALeaderThatIsCutOffFromItsFollowers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cluster := testcluster.Simulate(t, 3, node.Config{ElectionTimeout: 150 * time.Millisecond},
			define("orders", func(d *ids.Definition) { d.Mode = ids.Ordered }))
		host := cluster.Network.Start("client")
		connect := func(nodes ...testcluster.Node) *client.Sequence {
			config := client.Config{PinEndpoints: true, Dial: host.Dial}
			for _, n := range nodes {
				config.Endpoints = append(config.Endpoints, n.Endpoint())
			}
			c, err := client.New(config)
			must.Succeed(t, err)
			t.Cleanup(func() { must.Succeed(t, c.Close()) })
			return c.Sequence("orders")
		}
		servedAt := func(s *client.Sequence) time.Time {
			if _, err := s.Next(t.Context()); err != nil {
				t.Error(err)
			}
			return time.Now()
		}
		atLeader, atFollower := connect(cluster.Nodes...), connect(cluster.Nodes[1])
		for range 10 {
			servedAt(atLeader)
		}

		defer cluster.Network.Cut(func(from, to string) bool {
			return from != "client" && to != "client" && (from == "n1") != (to == "n1")
		})()
		cut, elected := time.Now(), make(chan time.Time)
		go func() { elected <- servedAt(atFollower) }()
		served := servedAt(atLeader)
		if outage, lag := served.Sub(cut), served.Sub(<-elected); outage < 50*time.Millisecond || lag > 40*time.Millisecond {
			t.Errorf("served after %v, which is %v later than at a follower", outage, lag)
		}
	})
}
