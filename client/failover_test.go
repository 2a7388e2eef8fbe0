package client

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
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
				b.follow(a.endpoint)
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

func TestRetryKeepsItsKey(t *testing.T) {
	for name, lose := range map[string]func() (*idraftv1.BatchResponse, error){
		"stream ended": func() (*idraftv1.BatchResponse, error) { return nil, status.Error(codes.Unavailable, "stopping") },
		"stream reset": func() (*idraftv1.BatchResponse, error) { return nil, status.Error(codes.Internal, "reset") },
		"result unavailable": func() (*idraftv1.BatchResponse, error) { //nolint:unparam // the map sets the signature
			return &idraftv1.BatchResponse{Results: []*idraftv1.RangeResult{{Error: idraftv1.NewError(ids.ErrUnavailable)}}}, nil
		},
	} {
		runVirtual(t, name, func(t *testing.T) {
			cluster := newFakeCluster()
			a, b := cluster.start(t), cluster.start(t)
			a.play(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
				a.answer(m)
				return lose()
			})
			s := connect(t, Config{}, a, b).Sequence("gapless")
			equal(t, "first ID", next(t, s), 1)
			equal(t, "second ID", next(t, s), 2)
			sent := b.requests()
			equal(t, "key of the retry", sent[0].GetKey(), a.requests()[0].GetKey())
			equal(t, "keys rise", sent[0].GetKey() < sent[1].GetKey(), true)
		})
	}
}

func TestGivingUpKeepsTheServersMessage(t *testing.T) {
	const timeout = 400 * time.Millisecond
	for _, name := range []string{"unique", "ordered"} {
		runVirtual(t, name, func(t *testing.T) {
			cluster := newFakeCluster()
			a, dead, paused := cluster.start(t), cluster.start(t), cluster.start(t)
			a.play(func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
				return nil, refuse(ids.ErrUnavailable, "no leader: 1 of 3 voters")
			})
			dead.server.Stop()
			paused.pause()
			err := nextError(t.Context(), connect(t, Config{Timeout: timeout}, a, dead, paused).Sequence(name))
			wantError(t, err, ids.ErrUnavailable, context.DeadlineExceeded)
			if !strings.Contains(err.Error(), "no leader: 1 of 3 voters") {
				t.Fatalf("the cause is missing from %q", err)
			}
			equal(t, "timeout sent fits", a.received()[0].GetTimeout().AsDuration() <= timeout, true)
		})
	}
}

func TestFinalStreamErrorIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		n.play(func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			return nil, refuse(ids.ErrLimit, "too many streams")
		})
		wantError(t, nextError(t.Context(), connect(t, Config{}, n).Sequence("ordered")), ids.ErrLimit)
		equal(t, "messages", len(n.received()), 1)
	})
}

func TestPace(t *testing.T) {
	p := newPace(3)
	for _, want := range []time.Duration{0, 0, 5, 0, 0, 10, 0, 0, 20, 0, 0, 40, 0, 0, 50} {
		equal(t, "pause after a quick failure", p.failed(0), want*time.Millisecond)
	}
	for _, want := range []time.Duration{1, 1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 8, 8} {
		equal(t, "patience", p.patience, want*time.Second)
		equal(t, "pause after a timeout", p.failed(p.patience), 0)
	}
	p.succeeded(1500 * time.Millisecond)
	equal(t, "patience after a slow success", p.patience, 3*time.Second)
	p.succeeded(time.Millisecond)
	equal(t, "patience after a quick success", p.patience, time.Second)
}

func untilProbed(t *testing.T, c *Client) {
	t.Helper()
	until(t, "the probe ends", func() bool {
		c.router.mu.Lock()
		defer c.router.mu.Unlock()
		return !c.router.probing
	})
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
			nodes[0].follow(leader.endpoint)
			if test.listed {
				nodes = append(nodes, leader)
			}
			c := connect(t, Config{PinEndpoints: test.pinned}, nodes...)
			for range 3 {
				next(t, c.Sequence("ordered"))
				untilProbed(t, c)
			}
			equal(t, "moved", len(leader.received()) > 0, test.moves)
			equal(t, "probes", leader.described(), test.probes)
		})
	}
}

func TestReturnsToARestedLeaderAfterAProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		leader, follower := cluster.start(t), cluster.start(t)
		follower.follow(leader.endpoint)
		c := connect(t, Config{}, leader, follower)
		c.router.failed(c.router.listed[0], &failure{})
		c.router.suspects[leader.endpoint] = time.Time{}
		next(t, c.Sequence("ordered"))
		untilProbed(t, c)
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
		listed.follow(unlisted.endpoint)
		_, err := s.Definition(t.Context())
		check(t, err)
		untilProbed(t, c)
		equal(t, "node", c.router.current.Load().endpoint, unlisted.endpoint)

		theirs.change(func() { theirs.identity, theirs.marks["ordered"] = "two", 500 })
		ours.change(func() { ours.identity = "restored" })
		equal(t, "ID", next(t, s), 1)
	})
}
