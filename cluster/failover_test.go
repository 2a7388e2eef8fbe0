package cluster

import (
	"testing"

	"github.com/idraft/idraft/fsm"
)

func TestAFastElectionNeedsAMajorityThatHasLostTheLeader(t *testing.T) {
	lostLeader := func(id MemberID, term fsm.Term, logged uint64) Report {
		return Report{Member: Member{ID: id}, Role: Follower, DeadLeaderTerm: term, LastLogIndex: logged}
	}
	ending := func(id MemberID, term fsm.Term, index uint64) Report {
		r := lostLeader(id, 7, index)
		r.LastLogTerm = term
		return r
	}
	away := Report{Role: Unreachable}
	for name, c := range map[string]struct {
		voters []Report
		quorum int
		want   MemberID
	}{
		"the longest log":          {[]Report{lostLeader("a", 7, 10), lostLeader("b", 7, 11)}, 2, "b"},
		"the later last term":      {[]Report{ending("a", 5, 12), ending("b", 7, 11)}, 2, "b"},
		"the longest of that term": {[]Report{ending("a", 7, 10), ending("b", 7, 11), ending("c", 5, 12)}, 3, "b"},
		"a term not reported":      {[]Report{ending("a", 7, 10), lostLeader("b", 7, 11)}, 2, "b"},
		"the first of equals":      {[]Report{lostLeader("a", 7, 10), lostLeader("b", 7, 10)}, 2, "a"},
		"one still follows":        {[]Report{lostLeader("a", 7, 10), lostLeader("b", 0, 10)}, 2, ""},
		"one lost another":         {[]Report{lostLeader("a", 7, 10), lostLeader("b", 6, 10)}, 2, ""},
		"cut off alone":            {[]Report{lostLeader("a", 7, 10), away}, 2, ""},
		"three of five answer":     {[]Report{away, lostLeader("b", 7, 1), lostLeader("c", 7, 1), lostLeader("d", 7, 1)}, 3, "b"},
	} {
		if got := pickCandidate(c.voters, 7, c.quorum); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAMemberIsDeadIfItClosesConnectionsAndNotIfItIsSilent(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		bootstrap(t, nodes)
		leader, follower := nodes[0], nodes[1]
		leader.filterTerms(tooLate)
		if follower.isDead(leader.self) {
			t.Error("a slow leader counts as dead")
		}
		leader.port.down.Store(true)
		if !follower.isDead(leader.self) {
			t.Error("a leader that hangs up does not count as dead")
		}
	})
}
