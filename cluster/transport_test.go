package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/must"
)

const testCluster = "test"

// bareTransport gives an empty node a transport with no Raft behind it.
func bareTransport(t *testing.T, n *testNode) *transport {
	n.network.Join(testCluster)
	bare := newTransport(n.Node, hclog.NewNullLogger())
	t.Cleanup(func() { must.Succeed(t, bare.Close()) })
	return bare
}

func TestHeartbeatsGoThroughTheMainLoop(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 2)
		leader, follower := bareTransport(t, nodes[0]), bareTransport(t, nodes[1])
		fastPath := make(chan raft.RPC, 1)
		follower.SetHeartbeatHandler(func(rpc raft.RPC) { fastPath <- rpc })

		sent := make(chan error, 1)
		go func() {
			heartbeat := &raft.AppendEntriesRequest{Term: 2, RPCHeader: raft.RPCHeader{Addr: []byte(leader.LocalAddr())}}
			sent <- leader.AppendEntries(nodes[1].self.ID, follower.LocalAddr(), heartbeat, new(raft.AppendEntriesResponse))
		}()
		select {
		case rpc := <-follower.Consumer():
			rpc.Respond(new(raft.AppendEntriesResponse), nil)
			must.Succeed(t, receive(t, sent))
		case <-fastPath:
			t.Error("the heartbeat took the fast path")
		case err := <-sent:
			t.Errorf("the heartbeat did not arrive: %v", err)
		}
	})
}

func TestElectionBeginsWithAPreVote(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 2)
		candidate, voter := nodes[0], bareTransport(t, nodes[1])
		var config raft.Configuration
		for _, n := range nodes {
			config.Servers = append(config.Servers, raft.Server{ID: n.self.ID, Address: n.self.Address()})
		}
		must.Succeed(t, candidate.dir.Log().StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(config)}))
		must.Succeed(t, candidate.enlist(testCluster, nil, nil))

		rpc := receive(t, voter.Consumer())
		if _, ok := rpc.Command.(*raft.RequestPreVoteRequest); !ok {
			t.Errorf("the election began with a %T", rpc.Command)
		}
	})
}

// Raft's pause doubles with each replication error that it sees.
func TestReplicationBackOffDoesNotGrow(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		term, leader, absent := form(t, nodes), nodes[0], nodes[2]
		before := leader.failedAppends.Load()

		absent.port.down.Store(true)
		heartbeats := leader.failedHeartbeats.Load()
		eventually(t, "the member has been missed for a while", func() bool {
			_, err := term.Commit([]fsm.Command{&fsm.Open{}})
			must.Succeed(t, err)
			return leader.failedHeartbeats.Load() >= heartbeats+6
		})
		if failures := leader.failedAppends.Load() - before; failures > 0 {
			t.Errorf("Raft saw %d replication errors while the member was away", failures)
		}

		absent.port.down.Store(false)
		eventually(t, "the member catches up", func() bool { return absent.State().Meta().Index == leader.State().Meta().Index })
	})
}

// Raft would allow a snapshot of this size a quarter of an hour.
func TestASnapshotThatGetsNoReplyIsGivenUpOn(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 2)
		leader, follower := bareTransport(t, nodes[0]), bareTransport(t, nodes[1])
		began, request := time.Now(), &raft.InstallSnapshotRequest{Term: 2, Size: 100 << 20}
		err := leader.InstallSnapshot(nodes[1].self.ID, follower.LocalAddr(), request, new(raft.InstallSnapshotResponse), strings.NewReader(""))
		if took := time.Since(began); err == nil || took.Round(time.Second) != maxSilence {
			t.Errorf("it ended after %v with %v", took, err)
		}
	})
}
