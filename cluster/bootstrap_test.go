package cluster

import (
	"io"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/internal/must"
)

func TestAFounderResumesOnlyTheSameBootstrap(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		a, b, c := nodes[0].self, nodes[1].self, nodes[2].self
		begun, err := nodes[1].Bootstrap(BootstrapConfig{Founders: []Member{a, b, c}})
		must.Succeed(t, err)
		if again, err := nodes[1].Bootstrap(BootstrapConfig{Founders: []Member{c, b, a}}); err != nil || again != begun {
			t.Errorf("cluster %s was begun, and a second attempt gave %s, %v", begun, again, err)
		}

		wiped := a
		wiped.ID = "another"
		_, err = nodes[1].Bootstrap(BootstrapConfig{Founders: []Member{wiped, b, c}})
		wantError(t, err, "already belongs to cluster")
		_, err = nodes[1].Bootstrap(BootstrapConfig{Founders: []Member{a, b, c}, Restore: "a backup"})
		wantError(t, err, "already belongs to cluster")
	})
}

// Without the state, it would form a cluster that has no marks but passes for a restored
// one.
func TestTheFirstFounderOfARestoreNeedsTheState(t *testing.T) {
	simulate(t, func(t *testing.T) {
		n := startNodes(t, 1)[0]
		_, err := n.Bootstrap(BootstrapConfig{Founders: []Member{n.self}, Restore: "a backup"})
		wantError(t, err, "goes to its first founder")
		if id := n.ClusterID(); id != "" {
			t.Errorf("the node has joined cluster %s", id)
		}
	})
}

func TestJoiningDropsWhatAnInterruptedRestoreLeft(t *testing.T) {
	simulate(t, func(t *testing.T) {
		n := startNodes(t, 1)[0]
		must.Succeed(t, n.dir.WriteInitialSnapshot(raft.Server{ID: n.self.ID, Address: n.self.Address()}, func(io.Writer) error { return nil }))
		must.Succeed(t, n.Join(testCluster))
		if end := n.dir.SnapshotEnd(); end != (disk.Position{}) {
			t.Errorf("the node has a snapshot up to %+v", end)
		}
	})
}
