package cluster

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/idraft/idraft/fsm"
)

// The calls that members make on each other, each one byte. An empty reply
// means that the member cannot answer.
const (
	callTerm         = "t" // → the term in 8 big-endian bytes
	callReport       = "r" // → a Report as JSON
	callHashedReport = "h" // → the same, with StateHash
	callWrite        = "w" // → a Report, after a synced test write
)

// hashTimeout allows for reading the whole state.
const hashTimeout = 30 * time.Second

var errNoAnswer = errors.New("the member is starting or stopping")

func (n *Node) answer(request []byte) []byte {
	// Until Raft runs, it has not read its term from the disk.
	r := n.raft.Load()
	if r == nil {
		return nil
	}
	switch call := string(request); call {
	case callTerm:
		return binary.BigEndian.AppendUint64(nil, r.CurrentTerm())
	case callWrite:
		// Callers share the write, so that theirs cannot pile up on a slow disk.
		if _, err, _ := n.shared.Do(callWrite, func() (any, error) { return nil, n.dir.TestWrite() }); err != nil {
			return nil
		}
		fallthrough
	case callReport, callHashedReport:
		reply, _ := json.Marshal(n.report(call == callHashedReport))
		return reply
	}
	return nil
}

// callTimeout is long enough for any member that could keep a leader in place.
func (n *Node) callTimeout() time.Duration { return max(n.cfg.ElectionTimeout, 500*time.Millisecond) }

func (n *Node) askTerm(m Member) (fsm.Term, error) {
	reply, err := n.network.Call(m, []byte(callTerm), n.callTimeout())
	if err != nil {
		return 0, err
	}
	if len(reply) != 8 {
		return 0, errNoAnswer
	}
	return fsm.Term(binary.BigEndian.Uint64(reply)), nil
}

// askReport returns a member's report, or that it is unreachable and why.
func (n *Node) askReport(m Member) Report { return n.inquire(m, inquiry{timeout: n.callTimeout()}) }

// askReports is askReport for all seats at once, in their order.
func (n *Node) askReports(seats []seat) []Report {
	return n.inquireAll(seats, inquiry{timeout: n.callTimeout()})
}

// inquiry is how to ask for a report.
type inquiry struct {
	// timeout is how long a member may take to answer at all.
	timeout time.Duration
	hashed  bool
	// afterWrite has the member show first that its disk works.
	afterWrite bool
}

func (n *Node) inquire(m Member, q inquiry) Report {
	if m.ID == n.self.ID {
		return n.report(q.hashed)
	}
	var report Report
	call, asked := callReport, time.Now()
	if q.afterWrite {
		call = callWrite
	}
	reply, err := n.network.Call(m, []byte(call), q.timeout)
	report.readAt = asked.Add(time.Since(asked) / 2)
	if err == nil && q.hashed {
		reply, err = n.network.Call(m, []byte(callHashedReport), hashTimeout)
		report.readAt = time.Now() // it reads its clock last
	}
	if err == nil && json.Unmarshal(reply, &report) != nil {
		err = errNoAnswer
	}
	if err != nil {
		return Report{Member: m, Role: Unreachable, Problem: err.Error()}
	}
	return report
}

func (n *Node) inquireAll(seats []seat, q inquiry) []Report {
	reports := make([]Report, len(seats))
	var asking sync.WaitGroup
	for i, s := range seats {
		asking.Go(func() { reports[i] = n.inquire(s.Member, q) })
	}
	asking.Wait()
	return reports
}
