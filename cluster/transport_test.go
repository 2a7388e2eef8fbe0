package cluster

import (
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/must"
)

const testCluster = "test"

// bareTransport gives an empty node a transport with no Raft behind it.
func bareTransport(t *testing.T, n *testNode) *transport {
	n.network.Join(testCluster)
	n.watch.EndStart(nil)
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
			sent <- leader.NetworkTransport.AppendEntries(nodes[1].self.ID, follower.LocalAddr(), heartbeat, new(raft.AppendEntriesResponse))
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
		must.Succeed(t, candidate.joinAndStart(testCluster, nil, nil))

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
		leadership, leader, absent := bootstrap(t, nodes), nodes[0], nodes[2]
		before := leader.failedAppends.Load()

		absent.port.down.Store(true)
		heartbeats := leader.failedHeartbeats.Load()
		must.Eventually(t, "the member to miss several heartbeats", must.Hold(func() bool {
			_, err := leadership.Commit([]fsm.Command{&fsm.Open{}})
			must.Succeed(t, err)
			return leader.failedHeartbeats.Load() >= heartbeats+6
		}))
		if failures := leader.failedAppends.Load() - before; failures > 0 {
			t.Errorf("Raft saw %d replication errors while the member was away", failures)
		}

		absent.port.down.Store(false)
		must.Eventually(t, "the member to catch up", must.Hold(func() bool { return absent.State().Meta().Index == leader.State().Meta().Index }))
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

func TestAnInboundConnectionMayIdleBetweenRequests(t *testing.T) {
	simulate(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			_, _ = far.Write([]byte("1"))
			_, _ = far.Read(make([]byte, 1))
			time.Sleep(2 * transportTimeout)
			_, _ = far.Write([]byte("2"))
		}()
		conn, data := &inboundConn{Conn: near}, make([]byte, 1)
		_, err := conn.Read(data)
		must.Succeed(t, err)
		_, err = conn.Write(data)
		must.Succeed(t, err)
		_, err = conn.Read(data)
		must.Succeed(t, err)
	})
}

func TestAdjustAppend(t *testing.T) {
	// after returns an append of entries of term 3, which follow the given one.
	after := func(prev disk.Position, count, commit uint64) *raft.AppendEntriesRequest {
		req := &raft.AppendEntriesRequest{PrevLogEntry: prev.Index, PrevLogTerm: prev.Term, Entries: []*raft.Log{}, LeaderCommitIndex: commit}
		for i := range count {
			req.Entries = append(req.Entries, &raft.Log{Term: 3, Index: prev.Index + 1 + i})
		}
		return req
	}
	unchecked := func(req *raft.AppendEntriesRequest) *raft.AppendEntriesRequest {
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
		return req
	}
	at := func(index uint64) disk.Position { return disk.Position{Term: 3, Index: index} }
	other := disk.Position{Term: 2, Index: 10}

	for name, c := range map[string]struct {
		snapshot  disk.Position
		got, want *raft.AppendEntriesRequest
	}{
		"past the snapshot":        {at(10), after(at(11), 2, 12), after(at(11), 2, 12)},
		"right after it":           {at(10), after(at(10), 2, 12), unchecked(after(at(10), 2, 12))},
		"across its end":           {at(10), after(at(7), 5, 12), unchecked(after(at(10), 2, 12))},
		"within it":                {at(10), after(at(4), 3, 12), unchecked(after(at(7), 0, 7))},
		"with no snapshot":         {disk.Position{}, after(disk.Position{}, 2, 1), after(disk.Position{}, 2, 1)},
		"committing past its end":  {at(10), after(at(11), 2, 20), after(at(11), 2, 13)},
		"after another history":    {other, after(at(10), 2, 12), after(at(10), 2, 12)},
		"across another one's end": {other, after(at(7), 5, 12), after(at(7), 5, 12)},
	} {
		if adjustAppend(c.got, c.snapshot); !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, c.got, c.want)
		}
	}
}

func TestOnlyAHeartbeatOfTheCurrentTermIsAnsweredForABusyRaft(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		current := uint64(bootstrap(t, nodes).number)
		for term, want := range map[uint64]bool{current - 1: false, current: true, current + 1: false} {
			busy := &transport{node: nodes[1].Node, requests: make(chan raft.RPC)}
			responses := make(chan raft.RPCResponse, 1)
			go busy.receiveHeartbeat(raft.RPC{Command: &raft.AppendEntriesRequest{Term: term}, RespChan: responses})
			time.Sleep(time.Millisecond)
			if answered := len(responses) > 0; answered != want {
				t.Errorf("in term %d, a heartbeat of term %d was answered: %v", current, term, answered)
			}
		}
	})
}
