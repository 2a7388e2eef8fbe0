package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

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

	transport := newTransport(n, config.Logger)
	n.network.Join(identity.Cluster)
	r, err := raft.NewRaft(config, n.state, n.dir.Log(), n.dir.Votes(), n.dir.Snapshots(), transport)
	if err != nil {
		_ = transport.Close()
		return cmp.Or(n.Err(), fmt.Errorf("start Raft: %w", err))
	}
	n.raft.Store(r)
	n.workers.Go(func() { n.watchLeader(r) })
	n.workers.Go(func() { n.lead(r) })
	n.workers.Go(n.followProgress)
	n.workers.Go(n.seekPeers)
	n.workers.Go(func() { n.hastenSuccession(r, transport) })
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

// seat is a member's place in Raft's configuration.
type seat struct {
	Member
	voter bool
}

// seats returns the latest configuration, ordered by name.
func (n *Node) seats() []seat {
	servers := n.servers()
	seats := make([]seat, len(servers))
	for i, server := range servers {
		seats[i] = seat{Member: peer.MemberAt(server.Address), voter: server.Suffrage == raft.Voter}
	}
	slices.SortFunc(seats, func(a, b seat) int { return cmp.Compare(a.Name, b.Name) })
	return seats
}

func (n *Node) servers() []raft.Server {
	if r := n.raft.Load(); r != nil {
		return r.GetConfiguration().Configuration().Servers
	}
	return nil
}

// leads reports whether Raft leads in term. Terms only rise and the term is read
// last, so it cannot pair one term's state with a later term.
func (n *Node) leads(term uint64) bool {
	r := n.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term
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

// raftLogger logs Raft's lines at debug level, all of them: it reports every
// missed heartbeat as an error, and this package logs the events that matter.
func raftLogger(log *slog.Logger) hclog.Logger {
	if !log.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Level: hclog.Debug, DisableTime: true, Output: debugWriter{log}})
}

type debugWriter struct{ log *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug("raft", "line", strings.TrimSpace(string(line)))
	return len(line), nil
}
