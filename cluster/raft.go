package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/cluster/internal/peer"
)

const (
	snapshotCheck = 500 * time.Millisecond
	// maxBacklog is the bytes of log entries that call for a snapshot.
	maxBacklog = 64 << 20
	// maxTrailing is the entries kept behind a snapshot, for members that lag.
	maxTrailing = 2048
)

// startRaft starts the Raft of an enlisted node.
func (n *Node) startRaft() error {
	identity := n.dir.Identity()
	if len(identity.Founders) > 0 && peer.MemberAt(identity.Founders[0]).ID == n.self.ID {
		if err := n.dir.Bootstrap(raft.Server{ID: n.self.ID, Address: n.self.Address()}); err != nil {
			return err
		}
	}

	config := raft.DefaultConfig()
	config.LocalID = n.self.ID
	config.HeartbeatTimeout = n.cfg.ElectionTimeout
	config.ElectionTimeout = n.cfg.ElectionTimeout
	config.LeaderLeaseTimeout = n.cfg.ElectionTimeout
	config.SnapshotThreshold = n.cfg.SnapshotEvery
	config.TrailingLogs = min(n.cfg.SnapshotEvery, maxTrailing)
	config.SnapshotInterval = snapshotCheck
	config.ShutdownOnRemove = false
	config.NoLegacyTelemetry = true
	config.Logger = raftLogger(n.log)

	n.transport = newTransport(n, config.Logger)
	n.network.Join(identity.Cluster)
	state := &watchedState{BatchingFSM: n.state, watch: n.dir.Watch}
	r, err := raft.NewRaft(config, state, n.dir.Log(), n.dir.Votes(), n.dir.Snapshots(), n.transport)
	if err != nil {
		_ = n.transport.Close()
		return cmp.Or(n.Err(), fmt.Errorf("start Raft: %w", err))
	}
	n.raft.Store(r)
	if servers := n.servers(); len(servers) == 1 && servers[0].ID == n.self.ID {
		go n.transport.startElectionOn(n.self) // a lone member has no leader to wait for
	}
	n.workers.Go(func() { n.watchLeader(r) })
	n.workers.Go(func() { n.lead(r) })
	n.workers.Go(n.followProgress)
	n.workers.Go(n.seekPeers)
	n.workers.Go(func() { n.hastenSuccession(r) })
	n.workers.Go(func() { n.workAroundStalls(r) })
	n.workers.Go(n.reportStalls)
	n.workers.Go(func() { n.compactByBytes(r) })
	return nil
}

// compactByBytes bounds the size of the log, where Raft bounds only its length.
func (n *Node) compactByBytes(r *raft.Raft) {
	for sleep(n.ctx, snapshotCheck) {
		if n.state.Backlog() > maxBacklog {
			_ = await(n.ctx, r.Snapshot()) // a fault of the disk stops the node
		}
	}
}

// leads reports whether Raft leads in term. Terms only rise and the term is read
// last, so it cannot pair one term's state with a later term.
func (n *Node) leads(term uint64) bool {
	r := n.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term
}

// lastEntry returns the end of Raft's log or snapshot, by which it decides its vote.
// Raft tells the term only as text.
func (n *Node) lastEntry() disk.Position {
	stats := n.raft.Load().Stats()
	read := func(of string) (p disk.Position) {
		p.Term, _ = strconv.ParseUint(stats[of+"_term"], 10, 64)
		p.Index, _ = strconv.ParseUint(stats[of+"_index"], 10, 64)
		return p
	}
	log, snapshot := read("last_log"), read("last_snapshot")
	if snapshot.Index > log.Index {
		return snapshot
	}
	return log
}

// await waits for a future, which after a shutdown may never resolve.
func await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
