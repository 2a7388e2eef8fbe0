package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

const (
	// watchInterval is how often the leader polls its members, and how often a node checks
	// whether it is stalled.
	watchInterval = 500 * time.Millisecond
	// currentFor is how far a node's state may trail the leader's and still count as
	// current.
	currentFor = 4 * time.Second
	// A node counts as stalled once a write has lasted slowWrite, or once it has been
	// behind the leader for slowReplication without applying an entry.
	slowWrite       = time.Second
	slowReplication = 5 * time.Second
)

// The reasons why a node cannot serve.
var (
	ErrEmpty = ids.ErrUnavailable.Errorf("the node is empty and belongs to no cluster: " +
		"bring it into one with `idraft member add` or `replace`, restore one with `idraft archive restore` or `idraft snapshot restore`, " +
		"or form a new one with `idraft cluster init`")
	ErrNotMember = ids.ErrUnavailable.Errorf("the node is not a member: it has been removed, or is yet to be added")
	ErrNoLeader  = ids.ErrUnavailable.Errorf("no leader: an election is under way, " +
		"or a majority of the members is down or out of reach (see `idraft status`)")
	errNotOpen = ids.ErrUnavailable.Errorf("the cluster is still being formed: " +
		"if `idraft cluster init` was cut off, run it again")
	errBehind = ids.ErrUnavailable.Errorf("the node is catching up with the leader")
)

// Ready returns nil if the node is caught up and able to serve, and otherwise the reason
// why not.
func (n *Node) Ready() error {
	leader, stalled, barred := n.View().Leader.ID, n.stalled(), n.Barred()
	switch {
	case n.leaving.Load() || n.ctx.Err() != nil:
		return errStopping
	case n.raft.Load() == nil:
		return ErrEmpty
	case barred != nil:
		return barred
	case n.Removed():
		return ErrNotMember
	case stalled != nil:
		return stalled
	case leader == "":
		return n.whyNoLeader()
	case n.leadership.Load() != nil:
		return nil
	case n.bootstrapping():
		return errNotOpen
	case leader == n.self.ID || !n.caughtUp.Load():
		return errBehind
	}
	return nil
}

// whyNoLeader adds to ErrNoLeader that this node cannot be elected, if that is so.
func (n *Node) whyNoLeader() error {
	if committed, lacks := n.watch.Lacks(n.lastEntry()); lacks {
		return fmt.Errorf("%w; this node lacks log entry %d, which is committed, and only a member that has it can be elected: "+
			"if all that had it are gone for good, run `idraft cluster resume`", ErrNoLeader, committed.Index)
	}
	return ErrNoLeader
}

// Removed reports whether the node has a configuration that does not include it.
func (n *Node) Removed() bool {
	servers := n.raftServers()
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(s raft.Server) bool { return s.ID == n.self.ID })
}

// bootstrapping reports whether the cluster is still being formed. A state to which
// nothing has been applied does not count, since the node may just not have replayed its
// log yet.
func (n *Node) bootstrapping() bool {
	meta := n.state.Meta()
	return !meta.Open && meta.Index > 0
}

// WhyNotLeading returns the error for a client whose request found no Leadership on this node.
func (n *Node) WhyNotLeading() error {
	if err := n.Barred(); err != nil {
		return err
	}
	if n.View().Leader.ID == n.self.ID && n.bootstrapping() {
		return errNotOpen
	}
	return ErrNoLeader
}

// Current reports whether this node's state holds all that the leader had applied a few
// seconds ago.
func (n *Node) Current() bool {
	at := n.currentAt.Load()
	return at != nil && time.Since(*at) < currentFor
}

// Sync waits until this node's state holds all that the leader had applied when Sync was
// called. The leader runs a quorum round, since one that is deposed lacks its successor's changes.
func (n *Node) Sync(ctx context.Context) error {
	if n.raft.Load() == nil {
		return ErrEmpty
	}
	if n.Halted() != nil {
		return n.Barred()
	}
	// Concurrent callers share a request to the leader. The first one that this call joins
	// may have been sent before the call began, so only the second or a later answer
	// counts. Each view has its own requests, so that none waits for a leader that is gone.
	var leader Report
	for asked := 0; asked < 2 || !leader.Leading; asked++ {
		if asked >= 2 && !sleep(ctx, catchUpInterval) {
			return ErrNoLeader
		}
		view := n.View()
		select {
		case shared := <-n.sharedCalls.DoChan(fmt.Sprintf("leader %p", view), func() (any, error) { return n.askLeader(view, true), nil }):
			leader = shared.Val.(Report)
		case <-view.Context.Done():
			leader = Report{}
		case <-ctx.Done():
			return ErrNoLeader
		}
	}
	for n.state.Meta().Index < leader.Applied {
		if !sleep(ctx, time.Millisecond) {
			return errBehind
		}
	}
	return nil
}

// askLeader returns the report of a view's leader, or the zero Report if it has none. proven is
// as in reportQuery.
func (n *Node) askLeader(view *View, proven bool) Report {
	if leader := view.Leader; leader.ID != "" {
		return n.queryReport(leader, reportQuery{timeout: n.callTimeout(), proven: proven})
	}
	return Report{}
}

// trackLeader polls the leader until the node stops, and updates caughtUp, currentAt, lag
// and the clock offset from its reports. Raft cannot tell a follower how far behind it is,
// since a follower learns the commit index only as far as its own log goes.
func (n *Node) trackLeader() {
	var earlier Report
	for {
		latest := n.askLeader(n.View(), false)
		n.recordClockOffset(latest)
		n.recordLag(latest)
		// Under load a follower always trails the latest report, so reaching the one
		// before is enough.
		caughtUp := false
		for _, r := range []Report{earlier, latest} {
			if r.Leading && n.state.Meta().Index >= r.Applied {
				caughtUp = true
				n.currentAt.Store(&r.readAt)
				n.hasServed.Store(true)
			}
		}
		n.caughtUp.Store(caughtUp)
		earlier = latest

		pause := 50 * time.Millisecond
		if caughtUp {
			pause = 500 * time.Millisecond
		}
		if !sleep(n.ctx, pause) {
			return
		}
	}
}

// lag describes a node that is behind the leader.
type lag struct {
	// entries is how many log entries it is behind.
	entries uint64
	// applied is its applied index, and since is when it was first seen at that index.
	applied uint64
	since   time.Time
}

// recordLag updates n.lag from the leader's report, which is the zero Report if no leader
// is known.
func (n *Node) recordLag(leader Report) {
	if leader.Role == Unreachable {
		return // keep the last known lag
	}
	applied, logged := n.state.Meta().Index, n.raft.Load().LastIndex()
	now := &lag{applied: applied, since: time.Now()}
	// Entries that have not reached a majority are applied nowhere, so the logs are
	// compared too.
	now.entries = max(leader.Applied-min(applied, leader.Applied), leader.LastLogIndex-min(logged, leader.LastLogIndex))
	if now.entries == 0 {
		now = nil
	} else if before := n.lag.Load(); before != nil && before.applied == applied {
		now.since = before.since
	}
	n.lag.Store(now)
}

// stalled returns an error if a write to the disk is stuck, or if the node is behind the
// leader and has stopped applying entries.
func (n *Node) stalled() error {
	if lasted := n.dir.PendingWriteAge(); lasted >= slowWrite {
		return ids.ErrUnavailable.Errorf("the node makes no progress: a write to its disk has lasted %v; check the disk", lasted)
	}
	if lag := n.lag.Load(); lag != nil && time.Since(lag.since) >= slowReplication && lag.applied == n.state.Meta().Index {
		return ids.ErrUnavailable.Errorf("the node makes no progress: it is %d entries behind the leader and has applied none for %v; "+
			"unless it is loading a large snapshot, check the link from the leader, or else replace it",
			lag.entries, time.Since(lag.since).Round(time.Second))
	}
	return nil
}

// logStalls logs when the node stalls and when it recovers, and adds the time between to a
// metric.
func (n *Node) logStalls() {
	var before error
	for looked := time.Now(); sleep(n.ctx, watchInterval); {
		if before != nil {
			n.metrics.stalledSeconds.Add(time.Since(looked).Seconds())
		}
		looked = time.Now()
		now := n.stalled()
		if now != nil && before == nil {
			n.log.Warn("this node makes no progress", "err", now)
		} else if now == nil && before != nil {
			n.log.Info("this node makes progress again")
		}
		before = now
	}
}

// watchMembers polls every member's report for as long as the Leadership lasts. From the
// reports it reads cluster time, counts the spare voters, logs members that fail and return,
// notes where they are and what they have seen in the archive, and updates the configuration when
// a member advertises new addresses or a new command version.
func (l *Leadership) watchMembers() {
	logged := make(map[MemberID]string)
	for first := true; first || sleep(l.ctx, watchInterval); first = false {
		servers := l.node.servers()
		all, ok := l.pollMembers(servers)
		if !ok {
			return
		}
		l.noteAddresses(all)
		l.judgeRecords(all)
		if now, ok := clusterTime(servers, all); ok {
			l.clock.set(now)
		}
		l.spareVoters.Store(int64(countSpareVoters(servers, all)))
		if first {
			close(l.polled)
		}
		for i, report := range all {
			l.logHealthChange(report, logged)
			if report.Member != servers[i].Member {
				l.updateMember(report.Member)
			}
		}
	}
}

// pollMembers asks all the servers for their reports, and returns them in the same order. It
// reports false as soon as the Leadership ends, so that a silent member cannot hold up the next.
//
// Callers wait for the first reading of cluster time, and the last leader may be silent. So that
// reading is taken as soon as the missing clocks can make little difference.
func (l *Leadership) pollMembers(servers []server) ([]Report, bool) {
	reports, answers := make([]Report, len(servers)), make(chan answer, len(servers))
	for i, s := range servers {
		reports[i].Role = Unreachable
		go func() { answers <- answer{index: i, report: l.node.askReport(s.Member)} }()
	}
	for range servers {
		select {
		case a := <-answers:
			reports[a.index] = a.report
		case <-l.ctx.Done():
			return nil, false
		}
		if !l.hasPolled() {
			if now, ok := agreedTime(servers, reports); ok {
				l.clock.set(now)
			}
		}
	}
	return reports, true
}

// hasPolled reports whether watchMembers has finished its first poll.
func (l *Leadership) hasPolled() bool {
	select {
	case <-l.polled:
		return true
	default:
		return false
	}
}

// countSpareVoters returns how many more voters can fail before the quorum is lost.
func countSpareVoters(servers []server, reports []Report) int {
	voters, working := 0, 0
	for i, s := range servers {
		if s.voter {
			voters++
			if reports[i].Role != Unreachable && !reports[i].Stalled && !reports[i].Rewound {
				working++
			}
		}
	}
	return working - (voters/2 + 1)
}

// logHealthChange logs that another member has become unreachable, has stalled or has
// recovered. logged holds the last problem logged for each member, so that each change is
// logged once.
func (l *Leadership) logHealthChange(report Report, logged map[MemberID]string) {
	m, problem := report.Member, ""
	switch {
	case report.Role == Unreachable:
		problem = "member is unreachable"
	case report.Stalled:
		problem = "member makes no progress"
	case report.Rewound:
		problem = "member's disk was put back"
	}
	switch {
	case problem == logged[m.ID] || m.ID == l.node.self.ID:
	case problem == "":
		l.node.log.Info("member is back", "member", m.Name)
		delete(logged, m.ID)
	case !l.node.leaving.Load():
		l.node.log.Warn(problem, "member", m.Name, "err", report.Problem)
		logged[m.ID] = problem
	}
}
