package cluster

import (
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/release"
)

// Role is a member's part in the cluster.
type Role string

// The roles.
const (
	Leader      Role = "leader"
	Follower    Role = "follower"
	Learner     Role = "learner"
	Unreachable Role = "unreachable"
)

// Report is a member's account of its progress.
type Report struct {
	Member Member   `json:"member"`
	Role   Role     `json:"role"`
	Term   fsm.Term `json:"term"`
	// Applied is the index of the last log entry that its FSM has applied.
	Applied uint64 `json:"applied"`
	// Logged and LoggedTerm are the index and the term of its last log entry. The
	// term is 0 if its release does not report it.
	Logged     uint64   `json:"logged"`
	LoggedTerm fsm.Term `json:"loggedTerm,omitempty"`
	// Orphaned is the term of a leader that it has just found dead, or 0.
	Orphaned fsm.Term `json:"orphaned,omitempty"`
	// Problem is why it cannot serve, or empty.
	Problem string `json:"problem,omitempty"`
	// Stalled is whether it makes no progress; Problem then says why.
	Stalled bool `json:"stalled,omitempty"`
	// Leading is whether it serves in a Term, even if it is about to stop.
	Leading   bool   `json:"leading,omitempty"`
	Release   string `json:"release"`
	StateHash string `json:"stateHash,omitempty"`
	// Clock is its own, and ClusterClock a leader's cluster time or 0, both in
	// Unix microseconds.
	Clock        int64 `json:"clock"`
	ClusterClock int64 `json:"clusterClock,omitempty"`

	// Voter is its seat as the asking node knows it, and ClockOffset how far Clock
	// is ahead of cluster time.
	Voter       bool          `json:"-"`
	ClockOffset time.Duration `json:"-"`
	// readAt is when the clocks were read, by the asking node's monotonic clock.
	readAt time.Time
}

func (r Report) clock() reading { return reading{said: time.UnixMicro(r.Clock), at: r.readAt} }

// Reports asks every member for its report. It needs no leader. Callers that
// overlap share the answers, so that they cannot crowd Raft off the peer ports.
func (n *Node) Reports(hashed bool) []Report {
	reports, _, _ := n.shared.Do(strconv.FormatBool(hashed), func() (any, error) {
		seats := n.seats()
		reports := n.inquireAll(seats, inquiry{timeout: n.callTimeout(), hashed: hashed})
		cluster, _ := clusterTime(seats, reports)
		for i, r := range reports {
			reports[i].Voter = seats[i].voter
			if r.Role != Unreachable && !cluster.at.IsZero() {
				reports[i].ClockOffset = r.clock().now(cluster.at).Sub(cluster.said)
			}
		}
		return reports, nil
	})
	return reports.([]Report)
}

// OwnReports is Reports for this node alone; an empty node has none.
func (n *Node) OwnReports(hashed bool) []Report {
	if n.raft.Load() == nil {
		return nil
	}
	return []Report{n.report(hashed)}
}

func (n *Node) report(hashed bool) Report {
	r, last := n.raft.Load(), n.lastEntry()
	report := Report{
		Member:     n.self,
		Role:       Learner,
		Term:       fsm.Term(r.CurrentTerm()),
		Applied:    n.state.Meta().Index,
		Logged:     last.Index,
		LoggedTerm: fsm.Term(last.Term),
		Stalled:    n.stalled() != nil,
		Orphaned:   fsm.Term(n.orphaned.Load()),
		Leading:    n.term.Load() != nil,
		Release:    release.Version(),
	}
	switch {
	case n.leads(uint64(report.Term)) && !n.isDeposed(uint64(report.Term)):
		report.Role = Leader
	case slices.ContainsFunc(n.servers(), func(s raft.Server) bool { return s.ID == n.self.ID && s.Suffrage == raft.Voter }):
		report.Role = Follower
	}
	report.Voter = report.Role != Learner
	if err := n.Ready(); err != nil {
		report.Problem = err.Error()
	}
	if hashed {
		report.StateHash, _ = n.state.Hash() // a fault stops the node
	}
	report.Clock, report.readAt = n.cfg.Now().UnixMicro(), time.Now()
	if t := n.term.Load(); t != nil {
		if now, fresh := t.clock.now(); fresh {
			report.ClusterClock = now.UnixMicro()
		}
	}
	return report
}
