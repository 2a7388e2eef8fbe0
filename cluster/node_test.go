package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestFailedWriteStopsAndSilencesTheNode(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		term, leader := form(t, nodes), nodes[0]
		snapshots := filepath.Join(leader.path, "snapshots")
		must.Succeed(t, os.Remove(snapshots))
		must.Succeed(t, os.WriteFile(snapshots, nil, 0o600))

		wantError(t, term.raft.Snapshot().Error(), "not a directory")
		receive(t, leader.Done())
		receive(t, term.Context().Done())
		wantError(t, leader.Err(), "a write to "+leader.path+" failed", "not a directory", "then restart the node")
		eventually(t, "another member leads", func() bool { return nodes[1].term.Load() != nil || nodes[2].term.Load() != nil })
	})
}
