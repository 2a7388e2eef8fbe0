package cluster

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/internal/release"
)

// Role is a member's part in the cluster.
type Role string

// The roles. A Learner is a Raft non-voter. Unreachable is filled in by the asking node
// for a member that gave no report.
const (
	Leader      Role = "leader"
	Follower    Role = "follower"
	Learner     Role = "learner"
	Unreachable Role = "unreachable"
)

// Report is a member's description of its own state. Members poll each other for reports
// to check health, read clocks and coordinate failovers. Members of different releases
// exchange it as JSON, so its JSON names never change.
type Report struct {
	Member Member   `json:"member"`
	Role   Role     `json:"role"`
	Term   fsm.Term `json:"term"`
	// Applied is the index of the last log entry that its FSM has applied.
	Applied uint64 `json:"applied"`
	// LastLogIndex and LastLogTerm are the index and the term of its last log entry. The
	// term is 0 if its release does not report it.
	LastLogIndex uint64   `json:"logged"`
	LastLogTerm  fsm.Term `json:"loggedTerm,omitempty"`
	// DeadLeaderTerm is the term of a leader that the member has just found dead or silent, or 0.
	DeadLeaderTerm fsm.Term `json:"orphaned,omitempty"`
	// Problem is why it cannot serve, or empty.
	Problem string `json:"problem,omitempty"`
	// Stalled is whether its disk or its replication makes no progress. Problem then says
	// which.
	Stalled bool `json:"stalled,omitempty"`
	// Rewound is whether it has lost entries that it once stored, and so has no vote.
	Rewound bool `json:"rewound,omitempty"`
	// LacksAdminToken is whether it has none, although the cluster requires tokens.
	LacksAdminToken bool `json:"lacksAdminToken,omitempty"`
	// Leading is whether it is serving in a Leadership, even if it is about to stop. Role turns
	// to Leader a little earlier, when Raft elects it.
	Leading bool `json:"leading,omitempty"`
	// HasServed is whether it has served as leader, or caught up with one, since it started.
	HasServed bool `json:"hasServed,omitempty"`
	// ArchiveProblem is why it cannot use the cluster's archive, or empty. Archive and Moved are
	// set only by a leader. Moved is whether all the cluster's addresses have changed.
	ArchiveProblem string          `json:"archiveProblem,omitempty"`
	Archive        *archive.Health `json:"archive,omitempty"`
	Moved          bool            `json:"moved,omitempty"`
	// UnknownRecord is the newest record that it has seen there, if it knows of no plan for that.
	UnknownRecord *archive.Header `json:"unknownRecord,omitempty"`
	Release       string          `json:"release"`
	StateHash     string          `json:"stateHash,omitempty"`
	// Clock is its wall clock. ClusterClock is cluster time if it leads and has a recent
	// reading, and otherwise 0. Both are in Unix microseconds.
	Clock        int64 `json:"clock"`
	ClusterClock int64 `json:"clusterClock,omitempty"`

	// The remaining fields are not sent, and are filled in by the asking node. Voter is
	// whether that node's configuration has the member as a voter, and ClockOffset is how
	// far Clock is ahead of cluster time.
	Voter       bool          `json:"-"`
	ClockOffset time.Duration `json:"-"`
	// readAt is when the clocks were read, by the asking node's monotonic clock.
	readAt time.Time
}

func (r Report) clock() clockReading {
	return clockReading{value: time.UnixMicro(r.Clock), at: r.readAt}
}

// Reports asks every member for its report, with a hash of its state if hashed is set. It
// needs no leader. Concurrent callers share one set of requests, so that they cannot use
// up the peer connections that Raft needs.
func (n *Node) Reports(hashed bool) []Report {
	reports, _, _ := n.sharedCalls.Do(strconv.FormatBool(hashed), func() (any, error) {
		servers := n.servers()
		reports := n.queryReports(servers, reportQuery{timeout: n.callTimeout(), hashed: hashed})
		cluster, _ := clusterTime(servers, reports)
		for i, r := range reports {
			reports[i].Voter = servers[i].voter
			if r.Role != Unreachable && !cluster.at.IsZero() {
				reports[i].ClockOffset = r.clock().now(cluster.at).Sub(cluster.value)
			}
		}
		return reports, nil
	})
	return reports.([]Report)
}

// OwnReports is like Reports, but returns only this node's report. An empty node has none.
func (n *Node) OwnReports(hashed bool) []Report {
	if n.raft.Load() == nil {
		return nil
	}
	return []Report{n.report(hashed)}
}

// ownReport is this node's answer to q.
func (n *Node) ownReport(q reportQuery) Report {
	if !q.proven {
		return n.report(q.hashed)
	}
	ctx, cancel := context.WithTimeout(context.Background(), n.callTimeout())
	defer cancel()
	l := n.leadership.Load()
	confirmed := l != nil && l.Confirm(ctx) == nil
	report := n.report(q.hashed)
	report.Leading = confirmed
	return report
}

// report builds this node's report. Raft must be running.
func (n *Node) report(hashed bool) Report {
	r, last := n.raft.Load(), n.lastEntry()
	report := Report{
		Member:          n.self,
		Role:            Learner,
		Term:            fsm.Term(r.CurrentTerm()),
		Applied:         n.state.Meta().Index,
		LastLogIndex:    last.Index,
		LastLogTerm:     fsm.Term(last.Term),
		Stalled:         n.stalled() != nil,
		Rewound:         n.watch.Standing().Rewind != nil,
		LacksAdminToken: !n.cfg.RequiresTokens && n.TokensRequired(),
		DeadLeaderTerm:  fsm.Term(n.deadLeaderTerm.Load()),
		Leading:         n.leadership.Load() != nil,
		UnknownRecord:   n.unknownRecord(),
		HasServed:       n.hasServed.Load(),
		Release:         release.Version(),
	}
	report.Archive, report.ArchiveProblem = n.archiveHealth()
	switch {
	case n.leads(uint64(report.Term)) && !n.isDeposed(uint64(report.Term)):
		report.Role = Leader
	case slices.ContainsFunc(n.raftServers(), func(s raft.Server) bool { return s.ID == n.self.ID && s.Suffrage == raft.Voter }):
		report.Role = Follower
	}
	report.Voter = report.Role != Learner
	if err := n.Ready(); err != nil {
		report.Problem = err.Error()
	}
	if hashed {
		report.StateHash, _ = n.state.Hash() // an error has already stopped the node
	}
	report.Clock, report.readAt = n.cfg.Now().UnixMicro(), time.Now()
	if l := n.leadership.Load(); l != nil {
		report.Moved = l.moved.Load()
		if now, fresh := l.clock.now(); fresh {
			report.ClusterClock = now.UnixMicro()
		}
	}
	return report
}

// The calls that members make to each other. A request begins with one of these bytes. An
// empty reply means that the member cannot answer, or does not know the call.
const (
	callTerm   = "t" // returns the term in 8 big-endian bytes
	callReport = "r" // returns a Report as JSON
	// callProvenReport is callReport from a member that says Leading only after a quorum round.
	// The first release reads only the first byte, and runs none.
	callProvenReport = callReport + "p"
	callHashedReport = "h" // returns the same, with StateHash
	callWrite        = "w" // returns a Report, after a synced test write
	callExchange     = "x" // is followed by a witness.Statement as JSON, and returns one
	callMembers      = "m" // returns the servers of Raft's configuration as JSON
	callProbe        = "p" // is followed by an object's name, a space and a store's URL; see answerProbe
)

// hashTimeout is long enough for a member to read its whole state.
const hashTimeout = 30 * time.Second

var errNoAnswer = errors.New("the member is starting or stopping")

// answer replies to a call from another member.
func (n *Node) answer(from Member, request []byte) []byte {
	// Until Raft has loaded its term from the disk, the node must not report one.
	r := n.raft.Load()
	if r == nil || len(request) == 0 {
		return nil
	}
	switch call := string(request[:1]); call {
	case callTerm:
		if n.answersTerm(from) {
			return binary.BigEndian.AppendUint64(nil, r.CurrentTerm())
		}
	case callExchange:
		return n.answerExchange(from, request[1:])
	case callProbe:
		return n.answerProbe(string(request[1:]))
	case callMembers:
		reply, _ := json.Marshal(n.raftServers())
		return reply
	case callWrite:
		// Concurrent callers share one write, so that test writes cannot pile up on a slow
		// disk.
		if _, err, _ := n.sharedCalls.Do(callWrite, func() (any, error) { return nil, n.dir.TestWrite() }); err != nil {
			return nil
		}
		fallthrough
	case callReport, callHashedReport:
		reply, _ := json.Marshal(n.ownReport(reportQuery{hashed: call == callHashedReport, proven: string(request) == callProvenReport}))
		return reply
	}
	return nil
}

// callTimeout bounds a call to a member. It is at least the election timeout, so a member
// that is quick enough for Raft is never reported as unreachable.
func (n *Node) callTimeout() time.Duration { return max(n.cfg.ElectionTimeout, 500*time.Millisecond) }

// askTerm returns a member's current Raft term.
func (n *Node) askTerm(m Member) (fsm.Term, error) {
	return parseTerm(n.startTermCall(m).Finish())
}

func (n *Node) startTermCall(m Member) *peer.PendingCall {
	return n.network.StartCall(m, []byte(callTerm), n.callTimeout())
}

// parseTerm reads the outcome of a callTerm.
func parseTerm(reply []byte, err error) (fsm.Term, error) {
	if err != nil {
		return 0, err
	}
	if len(reply) != 8 {
		return 0, errNoAnswer
	}
	return fsm.Term(binary.BigEndian.Uint64(reply)), nil
}

// askReport is queryReport with the usual timeout.
func (n *Node) askReport(m Member) Report {
	return n.queryReport(m, reportQuery{timeout: n.callTimeout()})
}

// askReports is queryReports with the usual timeout.
func (n *Node) askReports(servers []server) []Report {
	return n.queryReports(servers, reportQuery{timeout: n.callTimeout()})
}

// reportQuery holds the options of a request for a report.
type reportQuery struct {
	// timeout is how long the member may take to answer. Hashing gets hashTimeout on top.
	timeout time.Duration
	// hashed asks for Report.StateHash.
	hashed bool
	// afterWrite makes the member complete a synced test write first, to show that its
	// disk works.
	afterWrite bool
	// proven makes a leader show that no later one has been elected.
	proven bool
}

// queryReport returns a member's report. If the member gives none, the result has the role
// Unreachable and the error in Problem.
func (n *Node) queryReport(m Member, q reportQuery) Report {
	if m.ID == n.self.ID {
		return n.ownReport(q)
	}
	var report Report
	call, asked := callReport, time.Now()
	if q.afterWrite {
		call = callWrite
	} else if q.proven {
		call = callProvenReport
	}
	reply, err := n.network.Call(m, []byte(call), q.timeout)
	// Assume that the member read its clock halfway through the call.
	report.readAt = asked.Add(time.Since(asked) / 2)
	// The hash is a second call, so that only a member known to answer gets the long
	// timeout.
	if err == nil && q.hashed {
		reply, err = n.network.Call(m, []byte(callHashedReport), hashTimeout)
		report.readAt = time.Now() // the member reads its clock after hashing
	}
	if err == nil && json.Unmarshal(reply, &report) != nil {
		err = errNoAnswer
	}
	if err != nil {
		return Report{Member: m, Role: Unreachable, Problem: err.Error()}
	}
	return report
}

// answer is the report of the server at an index of some list.
type answer struct {
	index  int
	report Report
}

// queryReports queries all the given servers at once, and returns their reports in the
// same order.
func (n *Node) queryReports(servers []server, q reportQuery) []Report {
	reports := make([]Report, len(servers))
	var asking sync.WaitGroup
	for i, s := range servers {
		asking.Go(func() { reports[i] = n.queryReport(s.Member, q) })
	}
	asking.Wait()
	return reports
}
