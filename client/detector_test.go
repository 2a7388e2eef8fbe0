package client

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// election is how long the other nodes take to replace a silent leader.
const election = 220 * time.Millisecond

// delay makes the node take that long over each message, after it has granted the IDs.
func (n *fakeNode) delay(d time.Duration) {
	n.setScript(func(ctx context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
		return n.answer(m), sleepUntil(ctx, time.Now().Add(d))
	})
}

func (n *fakeNode) holdPings(d time.Duration) {
	n.locked(func() { n.pingsResume = time.Now().Add(d) })
}

func (n *fakeNode) pinged() (count int) {
	n.locked(func() { count = n.pings })
	return count
}

// warmClient returns a client that has had some replies from the first of its nodes.
func warmClient(t *testing.T, size int) (*Client, []*fakeNode) {
	t.Helper()
	cluster, nodes := newFakeCluster(), make([]*fakeNode, size)
	for i := range nodes {
		nodes[i] = cluster.start(t)
	}
	c := connect(t, Config{}, nodes...)
	for range 10 {
		next(t, c.Sequence("gapless"))
	}
	_, err := c.Sequence("ordered").Definition(t.Context())
	must.Succeed(t, err)
	return c, nodes
}

func wantDuration(t *testing.T, about time.Duration, do func()) {
	t.Helper()
	began := time.Now()
	do()
	if took := time.Since(began); took < about || took > about+15*time.Millisecond {
		t.Fatalf("took %v, want a little over %v", took, about)
	}
}

func TestLeavesASilentLeaderOnceAnotherServesAndKeepsItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, nodes := warmClient(t, 3)
		nodes[0].pause()
		nodes[1].holdPings(election)
		wantDuration(t, election+minGrace, func() { equal(t, "ID", next(t, c.Sequence("gapless")), 11) })
		equal(t, "key", nodes[1].requests()[0].GetKey(), nodes[0].requests()[10].GetKey())
	})
}

func TestGetsPastTwoSilentNodesOfFive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, nodes := warmClient(t, 5)
		nodes[0].pause()
		nodes[1].pause()
		wantDuration(t, (2+patienceFactor)*minPatience+minGrace, func() { next(t, c.Sequence("ordered")) })
		equal(t, "messages to the second node", len(nodes[1].received()), 0)
	})
}

func TestLateCallsShareOneCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, nodes := warmClient(t, 3)
		nodes[0].pause()
		nodes[1].holdPings(election)
		wantDuration(t, election+minGrace, func() {
			var callers sync.WaitGroup
			for range 100 {
				callers.Go(func() {
					if _, err := idraftv1.NewIDServiceClient(c.Conn()).Describe(t.Context(), &idraftv1.DescribeRequest{Sequence: "ordered"}); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
		})
		equal(t, "pings", [3]int{nodes[0].pinged(), nodes[1].pinged(), nodes[2].pinged()}, [3]int{1, 1, 0})
	})
}

func TestASlowReplyCostsNoSecondAttempt(t *testing.T) {
	const slow = 800 * time.Millisecond
	for name, holds := range map[string][3]time.Duration{
		"a slow call":                       {},
		"a stalled leader":                  {slow, slow, slow},
		"a follower that answers just last": {slow - minGrace/2, slow - minGrace, slow - minGrace},
	} {
		runVirtual(t, name, func(t *testing.T) {
			c, nodes := warmClient(t, 3)
			nodes[0].delay(slow)
			for i, n := range nodes {
				n.holdPings(holds[i])
			}
			wantDuration(t, slow, func() { equal(t, "ID", next(t, c.Sequence("ordered")), 1) })
			equal(t, "node", c.router.current.Load().endpoint, nodes[0].endpoint)
		})
	}
}

func TestOnlyARefusalByTheLeaderShowsThatANodeServes(t *testing.T) {
	for name, test := range map[string]struct {
		err             error
		pings, messages int
	}{
		"no counter":      {refuse(ids.ErrInvalid, "no counter"), 1, 1},
		"no leader":       {refuse(ids.ErrUnavailable, "no leader"), otherPings, 0},
		"overload":        {refuse(ids.ErrLimit, "too busy"), otherPings, 0},
		"another token":   {refuse(ids.ErrUnauthenticated, "unknown token"), otherPings, 0},
		"no right":        {refuse(ids.ErrDenied, "not this sequence"), otherPings, 0},
		"a proxy's error": {status.Error(codes.Internal, "upstream reset"), otherPings, 0},
	} {
		runVirtual(t, name, func(t *testing.T) {
			c, nodes := warmClient(t, 2)
			nodes[0].delay(900 * time.Millisecond)
			nodes[0].holdPings(time.Hour)
			nodes[1].locked(func() { nodes[1].pingErr = test.err })
			next(t, c.Sequence("ordered"))
			equal(t, "messages to the other node", len(nodes[1].received()), test.messages)
			equal(t, "pings of the other node", nodes[1].pinged(), test.pings)
		})
	}
}

func TestThePauseBetweenPingsDoubles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, nodes := warmClient(t, 3)
		nodes[0].delay(700 * time.Millisecond)
		next(t, c.Sequence("ordered"))
		equal(t, "pings", nodes[0].pinged(), 4) // after 50, 100, 200 and 400 ms
	})
}

func TestPingsStopOnceASlowClusterIsUsual(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, nodes := warmClient(t, 3)
		nodes[0].delay(300 * time.Millisecond)
		pingsOfFiveCalls := func() int {
			before := nodes[0].pinged()
			for range 5 {
				next(t, c.Sequence("ordered"))
			}
			return nodes[0].pinged() - before
		}
		equal(t, "pings at first", pingsOfFiveCalls() > 0, true)
		equal(t, "pings later", pingsOfFiveCalls(), 0)
	})
}

// On a slow link, a ping waits behind a large message, on whichever node that goes to.
func TestACallThatHoldsUpItsOwnPingsSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const transfer = 300 * time.Millisecond
		c, nodes := warmClient(t, 3)
		for _, n := range nodes {
			n.setScript(func(ctx context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
				n.holdPings(transfer)
				return n.answer(m), sleepUntil(ctx, time.Now().Add(transfer))
			})
		}
		equal(t, "ID", next(t, c.Sequence("ordered")), 3)
	})
}
