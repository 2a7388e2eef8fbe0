package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The election timeout outlasts the test, so the followers can learn of the leader's
// death only from their connections being reset.
func TestAKilledLeaderIsReplacedWithoutATimeout(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t)
	l := c.startLoad()
	leader := c.leader()
	leader.kill()
	l.progress()
	leader.start()
	c.awaitReady()
	l.finish()
	c.awaitSameState()
}

func TestKillingEveryNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "--snapshot-every", "16", "--log-level", "debug")
	l := c.startLoad()
	each(c.nodes, func(n *node) { n.awaitSnapshot(1) }) // so that each starts from a snapshot and a log
	each(c.nodes, (*node).kill)
	each(c.nodes, (*node).start)
	l.finish()
	c.awaitSameState()
}

func TestPausedLeaderKeepsTheOrder(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.startLoad()
	c.create("tickets", ids.Ordered)
	ctx, old := callContext(t), c.leader()
	request := &idraftv1.StreamRequest{Batch: &idraftv1.BatchRequest{
		Requests: []*idraftv1.RangeRequest{{Sequence: "tickets", Count: new(int64(1))}},
	}}
	// These requests open the streams, and leave the old leader with a window of unused IDs.
	streams := make([]idraftv1.IDService_StreamClient, 20)
	for i := range streams {
		var err error
		streams[i], err = old.stub().Stream(ctx)
		must.Succeed(t, err)
		must.Succeed(t, streams[i].Send(request))
		_, err = streams[i].Recv()
		must.Succeed(t, err)
	}

	old.pause()
	floor := nextByStub(t, c.leader(), "tickets")
	// These requests wait in the old leader's socket. When it resumes, they race with the
	// messages that tell it of the new term.
	for _, stream := range streams {
		must.Succeed(t, stream.Send(request))
	}
	old.resume()

	for _, stream := range streams {
		reply, err := stream.Recv()
		if status.Code(err) == codes.Unavailable {
			continue
		}
		must.Succeed(t, err)
		if result := reply.GetBatch().GetResults()[0]; result.GetRange().GetFirst() <= floor {
			t.Errorf("the old leader answered %v after the new one had issued %d", result, floor)
		}
	}
	if id := nextByStub(t, old, "tickets"); id <= floor {
		t.Errorf("the old leader issued %d after the new one had issued %d", id, floor)
	}
	l.finish()
}

// No follower would stand for election within the test, so only a handover can
// give the cluster its next leader.
func TestStoppingTheLeaderHandsOver(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t)
	l := c.startLoad()
	c.create("tickets", ids.Ordered)
	leader := c.leader()

	// A plain stub retries nothing, so it sees any error that a follower lets through.
	var caller sync.WaitGroup
	defer caller.Wait()
	ctx, stub := callContext(t), c.except(leader)[0].stub()
	stopped, stop := context.WithCancel(ctx)
	defer stop()
	caller.Go(func() {
		for pace := time.Tick(time.Millisecond); stopped.Err() == nil; <-pace {
			if _, err := stub.Next(ctx, &idraftv1.NextRequest{Sequence: "tickets"}); err != nil {
				t.Errorf("through a follower: %v", err)
				return
			}
		}
	})
	leader.stop()
	l.finish()
}
