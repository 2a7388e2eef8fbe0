package cluster

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/internal/must"
)

func TestFailedWriteStopsAndSilencesTheNode(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership, leader := bootstrap(t, nodes), nodes[0]
		snapshots := filepath.Join(leader.path, "snapshots")
		must.Succeed(t, os.Remove(snapshots))
		must.Succeed(t, os.WriteFile(snapshots, nil, 0o600))

		wantError(t, leadership.raft.Snapshot().Error(), "not a directory")
		receive(t, leader.Done())
		receive(t, leadership.Context().Done())
		wantError(t, leader.Err(), "a write to "+leader.path+" failed", "not a directory", "then restart the node")
		must.Eventually(t, "another member to lead", must.Hold(func() bool { return nodes[1].leadership.Load() != nil || nodes[2].leadership.Load() != nil }))
	})
}

// slowFSM answers each entry with its index.
type slowFSM struct {
	raft.FSM
	perEntry time.Duration
}

func (s *slowFSM) ApplyBatch(logs []*raft.Log) (responses []any) {
	for _, log := range logs {
		time.Sleep(s.perEntry)
		responses = append(responses, log.Index)
	}
	return responses
}

func (*slowFSM) Restore(io.ReadCloser) error { return nil }

func (*slowFSM) Snapshot() (raft.FSMSnapshot, error) { return nil, nil }

func TestAStalledFSMStopsTheNodeAndALongReplayDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock, err := Lock(t.TempDir())
		must.Succeed(t, err)
		failures := make(chan error, 1)
		dir, err := disk.Open(lock, disk.Options{OnFail: func(err error) { failures <- err }, OnSync: func(time.Duration) {}})
		must.Succeed(t, err)
		defer dir.Close()
		slow := &slowFSM{perEntry: time.Second}
		state := &watchedFSM{BatchingFSM: slow, watch: dir.Watch}

		var logs []*raft.Log
		var want []any
		for index := range uint64(63) {
			logs, want = append(logs, &raft.Log{Index: index}), append(want, index)
		}
		if got := state.ApplyBatch(logs); !slices.Equal(got, want) || len(failures) > 0 {
			t.Fatalf("a replay gave %v and %d failures", got, len(failures))
		}

		slow.perEntry = time.Minute
		state.Apply(logs[0])
		wantError(t, receive(t, failures), "has stalled")
	})
}

func TestAnInstalledSnapshotIsNotTakenAgain(t *testing.T) {
	state := &watchedFSM{BatchingFSM: new(slowFSM), watch: func(write func()) { write() }}
	must.Succeed(t, state.Restore(nil))
	if _, err := state.Snapshot(); !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		t.Errorf("with no entry since the restore, Snapshot gave %v", err)
	}
	state.Apply(new(raft.Log))
	_, err := state.Snapshot()
	must.Succeed(t, err)
}
