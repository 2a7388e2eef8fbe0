package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestKillingTheLeader(t *testing.T) {
	atBothSizes(t, func(t *testing.T, size int) {
		c := startCluster(t, size)
		l := c.startLoad()
		var killed []*node
		for range c.minority() {
			leader := c.leader()
			leader.kill()
			killed = append(killed, leader)
			l.progress()
		}
		each(killed, (*node).start)
		c.awaitReady()
		l.finish()
		c.awaitSameState()
	})
}

func TestKillingEveryNode(t *testing.T) {
	atBothSizes(t, func(t *testing.T, size int) {
		c := startCluster(t, size, "--snapshot-every", "16", "--log-level", "debug")
		l := c.startLoad()
		each(c.nodes, func(n *node) { n.awaitSnapshot(1) }) // so that each starts from a snapshot and a log
		each(c.nodes, (*node).kill)
		each(c.nodes, (*node).start)
		l.finish()
		c.awaitSameState()
	})
}

// A leads again with the memory in which it kept the windows of its first term.
func TestLeadershipGoingFromAToBAndBack(t *testing.T) {
	atBothSizes(t, func(t *testing.T, size int) {
		c := startCluster(t, size)
		l := c.startLoad()
		a := c.leader()
		a.pause()
		c.leader()
		l.progress()
		a.resume()
		c.elect(a, l)
		l.finish()
		c.awaitSameState()
	})
}

func TestFollowerCatchesUpBySnapshot(t *testing.T) {
	const every = 16
	atBothSizes(t, func(t *testing.T, size int) {
		c := startCluster(t, size, "--snapshot-every", fmt.Sprint(every), "--log-level", "debug")
		l := c.startLoad()
		late := c.followers()[0]
		late.kill()
		l.progress()
		missed := int(c.leader().metrics()["idraft_applied_index"])
		each(c.running(), func(n *node) { n.awaitSnapshot(missed + every) }) // no log has that entry now

		before := len(late.log())
		late.start()
		c.awaitReady()
		late.awaitLog(before, "Installed remote snapshot")
		// As the leader it answers from the marks and keys that the snapshot brought.
		c.elect(late, l)
		l.finish()
		c.awaitSameState()
	})
}

func TestPausedLeaderKeepsTheOrder(t *testing.T) {
	atBothSizes(t, func(t *testing.T, size int) {
		c := startCluster(t, size)
		l := c.startLoad()
		c.create("tickets", ids.Ordered)
		ctx, old := within(t), c.leader()
		request := &idraftv1.StreamRequest{Batch: &idraftv1.BatchRequest{
			Requests: []*idraftv1.RangeRequest{{Sequence: "tickets", Count: new(int64(1))}},
		}}
		// These leave the old leader a window with IDs to spare.
		streams := make([]idraftv1.IDService_StreamClient, 20)
		for i := range streams {
			var err error
			streams[i], err = old.stub().Stream(ctx)
			must(t, err)
			must(t, streams[i].Send(request))
			_, err = streams[i].Recv()
			must(t, err)
		}

		old.pause()
		floor := nextByStub(t, c.leader(), "tickets")
		// They wait in its socket, and race with the news of the election.
		for _, stream := range streams {
			must(t, stream.Send(request))
		}
		old.resume()

		for _, stream := range streams {
			reply, err := stream.Recv()
			if status.Code(err) == codes.Unavailable {
				continue
			}
			must(t, err)
			if result := reply.GetBatch().GetResults()[0]; result.GetRange().GetFirst() <= floor {
				t.Errorf("the old leader answered %v after the new one had issued %d", result, floor)
			}
		}
		if id := nextByStub(t, old, "tickets"); id <= floor {
			t.Errorf("the old leader issued %d after the new one had issued %d", id, floor)
		}
		l.finish()
	})
}

func TestWithoutAQuorum(t *testing.T) {
	const buffered = 10_000
	atBothSizes(t, func(t *testing.T, size int) {
		c := startCluster(t, size)
		l := c.startLoad()
		c.create("stock", ids.Unique, "--range-size", fmt.Sprint(buffered))
		c.create("tickets", ids.Ordered)
		c.create("invoices", ids.Gapless)
		cl := c.client(client.Config{})
		for _, name := range []string{"stock", "tickets", "invoices"} {
			wantNext(t, cl.Sequence(name), 1)
		}

		leader := c.leader()
		lost := c.except(leader)[:c.minority()+1]
		each(lost, (*node).kill)

		var calls sync.WaitGroup
		defer calls.Wait()
		for _, name := range []string{"tickets", "invoices"} {
			calls.Go(func() { wantNoQuorum(t, cl.Sequence(name)) })
		}
		leader.awaitProbe("/readyz", http.StatusServiceUnavailable)
		leader.awaitProbe("/livez", http.StatusOK)
		c.cli("next", "stock", "--timeout", outageTimeout.String()).fails("no leader")
		for id := range int64(buffered - 1) {
			wantNext(t, cl.Sequence("stock"), id+2)
		}
		calls.Wait()

		lost[0].start()
		l.finish()
	})
}

// No follower would stand for election within the test, so only a handover can
// give the cluster its next leader.
func TestStoppingTheLeaderHandsOver(t *testing.T) {
	atBothSizes(t, func(t *testing.T, size int) {
		c := startSteadyCluster(t, size)
		l := c.startLoad()
		c.create("tickets", ids.Ordered)
		leader := c.leader()

		// A plain stub retries nothing, so it sees any error that a follower lets through.
		var caller sync.WaitGroup
		defer caller.Wait()
		ctx, stub := within(t), c.except(leader)[0].stub()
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
	})
}
