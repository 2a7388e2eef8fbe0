package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/cluster/internal/peer"
)

const (
	// snapshotCheck is how often the node checks whether a snapshot is due.
	snapshotCheck = 500 * time.Millisecond
	// maxBacklog is how many bytes of log entries may be applied before a snapshot is
	// taken.
	maxBacklog = 64 << 20
	// maxTrailing is the most entries that are kept behind a snapshot, so that a member
	// that lags a little can catch up without one.
	maxTrailing = 2048
)

// startRaft starts Raft and the node's background goroutines. The node must belong to a
// cluster. restarted is false if it has only just joined, and so has nothing to have forgotten.
func (n *Node) startRaft(restarted bool) error {
	identity := n.dir.Identity()
	// Only the first founder bootstraps Raft. Bootstrap does nothing once it has a log.
	if len(identity.Founders) > 0 && peer.ParseAddress(identity.Founders[0]).ID == n.self.ID {
		if err := n.dir.Bootstrap(raft.Server{ID: n.self.ID, Address: n.self.Address()}); err != nil {
			return err
		}
	}

	alone, err := n.isOnlyVoter()
	if err != nil {
		return err
	}
	config := raft.DefaultConfig()
	config.LocalID = n.self.ID
	config.HeartbeatTimeout = n.cfg.ElectionTimeout
	config.ElectionTimeout = n.cfg.ElectionTimeout
	if alone {
		config.HeartbeatTimeout, config.ElectionTimeout = never, never
	}
	config.LeaderLeaseTimeout = n.cfg.ElectionTimeout
	config.SnapshotThreshold = n.cfg.SnapshotEvery
	config.TrailingLogs = min(n.cfg.SnapshotEvery, maxTrailing)
	config.SnapshotInterval = snapshotCheck
	config.ShutdownOnRemove = false
	config.NoLegacyTelemetry = true
	config.Logger = raftLogger(n.log)

	n.transport = newTransport(n, config.Logger)
	state := &watchedFSM{BatchingFSM: n.state, watch: n.dir.Watch}
	r, err := raft.NewRaft(config, state, overlappedLog{LogStore: n.dir.Log(), node: n}, n.dir.StableStore(), n.dir.Snapshots(), n.transport)
	if err != nil {
		_ = n.transport.Close()
		return cmp.Or(n.Err(), fmt.Errorf("start Raft: %w", err))
	}
	n.raft.Store(r)
	// No member hears from this node before it has checked that it is no copy.
	if n.checkNotCopy(); n.Err() != nil {
		return n.Err()
	}
	n.observeProvenCommits(r)
	if !restarted {
		n.watch.EndStart(nil)
	}
	n.network.Join(identity.Cluster)
	if alone {
		n.goroutines.Go(func() { n.releaseOnlyVoter(r) })
	}
	n.goroutines.Go(func() { n.watchLeader(r) })
	n.goroutines.Go(func() { n.runLeaderships(r) })
	n.goroutines.Go(n.watchPeers)
	n.goroutines.Go(n.tellChanges)
	n.goroutines.Go(n.awaitStart)
	n.goroutines.Go(n.watchOldAddress)
	n.goroutines.Go(n.saveEvidence)
	n.goroutines.Go(n.logStanding)
	n.goroutines.Go(n.serveStates)
	n.goroutines.Go(n.trackLeader)
	n.goroutines.Go(n.watchArchive)
	n.goroutines.Go(n.discoverPeers)
	n.goroutines.Go(func() { n.runFastElections(r) })
	n.goroutines.Go(func() { n.handleDiskStalls(r) })
	n.goroutines.Go(n.logStalls)
	n.goroutines.Go(func() { n.compactByBytes(r) })
	return nil
}

// compactByBytes takes a snapshot whenever the log has grown by maxBacklog bytes. Raft
// itself counts only entries, whatever their size.
func (n *Node) compactByBytes(r *raft.Raft) {
	for sleep(n.ctx, snapshotCheck) {
		if n.state.Backlog() > maxBacklog {
			_ = await(n.ctx, r.Snapshot()) // a disk error has already stopped the node
		}
	}
}

// leads reports whether Raft is the leader of the given term, which the caller has read
// earlier. The state is read before the term, and terms only rise, so leading a later term
// cannot be mistaken for leading this one.
func (n *Node) leads(term uint64) bool {
	r := n.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term
}

// lastEntry returns the last entry of Raft's log or snapshot, which is what elections
// compare. It parses Stats, because Raft exposes that entry's term nowhere else.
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

// await waits for a future until ctx ends. Raft may never resolve a future after it has
// shut down.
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

// entriesPerWatch is how many entries are applied as one watched write. It is small, so
// that a long replay is not mistaken for a stalled disk.
const entriesPerWatch = 2

// watchedFSM wraps the FSM that Raft is given, and runs its writes under the disk
// watchdog. A leader whose FSM hangs would otherwise go on sending heartbeats, and never
// answer again.
//
// Raft calls it from one goroutine at a time.
type watchedFSM struct {
	raft.BatchingFSM
	// watch runs a write, and stops the node if the write stalls.
	watch func(write func())
	// restored is true from the restore of a snapshot until the next entry is applied.
	restored bool
}

func (s *watchedFSM) Apply(log *raft.Log) any { return s.ApplyBatch([]*raft.Log{log})[0] }

func (s *watchedFSM) ApplyBatch(logs []*raft.Log) []any {
	s.restored = false
	responses := make([]any, len(logs))
	done := 0
	for some := range slices.Chunk(logs, entriesPerWatch) {
		s.watch(func() { copy(responses[done:], s.BatchingFSM.ApplyBatch(some)) })
		done += len(some)
	}
	return responses
}

func (s *watchedFSM) Restore(in io.ReadCloser) error {
	s.restored = true
	return s.BatchingFSM.Restore(in)
}

// Snapshot declines if nothing has been applied since a snapshot was restored. While the
// log ends below that snapshot, Raft's unsigned count of new entries wraps around, and it
// would take the same snapshot again and again.
func (s *watchedFSM) Snapshot() (raft.FSMSnapshot, error) {
	if s.restored {
		return nil, raft.ErrNothingNewToSnapshot
	}
	return s.BatchingFSM.Snapshot()
}

// raftLogger sends all of Raft's lines to the debug level. Raft reports every missed
// heartbeat as an error, and this package logs the events that matter by itself.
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
