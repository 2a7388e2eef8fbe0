package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/release"
)

// BackUp writes a backup of this node's state, after waiting until that holds all that the
// leader had applied at the call.
func (n *Node) BackUp(ctx context.Context, out io.Writer) error {
	if err := n.Sync(ctx); err != nil {
		return err
	}
	return n.state.WriteBackup(out, fsm.Backup{Time: n.cfg.Now(), Cluster: n.ClusterID(), Release: release.Version(), Endpoints: endpointsOf(n.raftServers())})
}

func endpointsOf(servers []raft.Server) []string {
	endpoints := make([]string, len(servers))
	for i, s := range servers {
		endpoints[i] = peer.ParseAddress(s.Address).Endpoint
	}
	slices.Sort(endpoints)
	return endpoints
}

// BackUpStopped writes a backup from the snapshot and log of a stopped node. It cannot
// tell how much of the log was committed; see [fsm.FSM.ReplayUncommitted].
func BackUpStopped(dataDir string, out io.Writer) (err error) {
	dir, err := disk.OpenStopped(dataDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	scratch, err := os.MkdirTemp("", "idraft-backup")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	var fault error
	state, err := fsm.New(filepath.Join(scratch, "state.db"), func(err error) { fault = err })
	if err != nil {
		return err
	}
	defer state.Close()

	if err := dir.Replay(state.Restore, state.ReplayUncommitted); err != nil || fault != nil {
		return errors.Join(fault, err)
	}
	meta := state.Meta()
	if !meta.Open {
		return fmt.Errorf("the node in %s never served, so there is nothing to back up", dataDir)
	}
	at := meta.Time.Time()
	if meta.Time == 0 {
		at = time.Now()
	}
	servers, err := dir.Servers()
	if err != nil {
		return err
	}
	return state.WriteBackup(out, fsm.Backup{Time: at, Cluster: dir.Identity().Cluster, Release: release.Version(), Endpoints: endpointsOf(servers)})
}
