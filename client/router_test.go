package client

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/internal/must"
)

func awaitProbe(t *testing.T, c *Client) {
	t.Helper()
	must.Eventually(t, "the probe to end", must.Hold(func() bool {
		c.router.mu.Lock()
		defer c.router.mu.Unlock()
		return !c.router.probing
	}))
}

func TestLeaderHints(t *testing.T) {
	for name, test := range map[string]struct {
		listed, pinned, foreign bool
		moves                   bool
		probes                  int
	}{
		"listed":            {listed: true, moves: true},
		"listed and pinned": {listed: true, pinned: true, moves: true},
		"unlisted":          {moves: true, probes: 1},
		"pinned":            {pinned: true},
		"another cluster":   {foreign: true, probes: 1},
	} {
		runVirtual(t, name, func(t *testing.T) {
			cluster := newFakeCluster()
			nodes := []*fakeNode{cluster.start(t)}
			if test.foreign {
				cluster = cluster.neighbour()
				cluster.identity = "two"
			}
			leader := cluster.start(t)
			nodes[0].setLeader(leader.endpoint)
			if test.listed {
				nodes = append(nodes, leader)
			}
			c := connect(t, Config{PinEndpoints: test.pinned}, nodes...)
			for range 3 {
				next(t, c.Sequence("ordered"))
				awaitProbe(t, c)
			}
			equal(t, "moved", len(leader.received()) > 0, test.moves)
			equal(t, "probes", leader.described(), test.probes)
		})
	}
}

func TestReturnsToAFailedLeaderAfterACooldownAndAProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		leader, follower := cluster.start(t), cluster.start(t)
		follower.setLeader(leader.endpoint)
		c := connect(t, Config{}, leader, follower)
		c.router.failed(c.router.listed[0], &failure{})
		c.router.suspects[leader.endpoint] = time.Time{}
		next(t, c.Sequence("ordered"))
		awaitProbe(t, c)
		equal(t, "probes", leader.described(), 1)
		equal(t, "node", c.router.current.Load().endpoint, leader.endpoint)
	})
}

func TestOnlyListedNodesMayChangeCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours := newFakeCluster()
		theirs := ours.neighbour()
		listed, unlisted := ours.start(t), theirs.start(t)
		c := connect(t, Config{}, listed)
		s := c.Sequence("ordered")
		listed.setLeader(unlisted.endpoint)
		_, err := s.Definition(t.Context())
		must.Succeed(t, err)
		awaitProbe(t, c)
		equal(t, "node", c.router.current.Load().endpoint, unlisted.endpoint)

		theirs.locked(func() { theirs.identity, theirs.marks["ordered"] = "two", 500 })
		ours.locked(func() { ours.identity = "restored" })
		equal(t, "ID", next(t, s), 1)
	})
}
