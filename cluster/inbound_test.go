package cluster

import (
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
)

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
		current := uint64(form(t, nodes).number)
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
