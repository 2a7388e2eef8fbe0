package cluster

import (
	"testing"
	"time"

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
	away, pending, ahead := Report{Role: Unreachable}, Report{}, Report{Role: Follower, Term: 8}
	b, c, d := lostLeader("b", 7, 1), lostLeader("c", 7, 1), lostLeader("d", 7, 1)
	for name, c := range map[string]struct {
		voters    []Report
		quorum    int
		want      MemberID
		unanimous bool
	}{
		"the longest log":           {[]Report{lostLeader("a", 7, 10), lostLeader("b", 7, 11)}, 2, "b", true},
		"the later last term":       {[]Report{ending("a", 5, 12), ending("b", 7, 11)}, 2, "b", true},
		"the longest of that term":  {[]Report{ending("a", 7, 10), ending("b", 7, 11), ending("c", 5, 12)}, 3, "b", true},
		"a term not reported":       {[]Report{ending("a", 7, 10), lostLeader("b", 7, 11)}, 2, "b", true},
		"the first of equals":       {[]Report{lostLeader("a", 7, 10), lostLeader("b", 7, 10)}, 2, "a", true},
		"one still follows":         {[]Report{lostLeader("a", 7, 10), lostLeader("b", 0, 10)}, 2, "", false},
		"one lost another":          {[]Report{lostLeader("a", 7, 10), lostLeader("b", 6, 10)}, 2, "", false},
		"cut off alone":             {[]Report{lostLeader("a", 7, 10), away}, 2, "", false},
		"three of five answer":      {[]Report{away, b, c, d}, 3, "b", true},
		"one of five is silent":     {[]Report{pending, b, c, d}, 3, "b", false},
		"one of five still follows": {[]Report{lostLeader("a", 0, 2), b, c, d}, 3, "b", false},
		"an election has begun":     {[]Report{ahead, b, c, d}, 3, "", false},
	} {
		if got, unanimous := pickCandidate(c.voters, 7, c.quorum); got != c.want || unanimous != c.unanimous {
			t.Errorf("%s: got %q, %v, want %q, %v", name, got, unanimous, c.want, c.unanimous)
		}
	}
}

// n2 no longer reports its suspicion once it campaigns, and its new term shows only when that is
// stored. n5 has joined in late, so the others are still a majority, and would pick n3.
func TestNobodyElseCampaignsWhileTheCandidateStoresItsTerm(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 5)
		term := bootstrap(t, nodes).raft.CurrentTerm()
		time.Sleep(time.Second)
		suspect := func(n *testNode) {
			go n.replaceLeader(n.raft.Load(), suspicion{view: n.View(), holds: func() bool { return true }})
		}
		thaw := nodes[1].disk.freeze()
		for _, n := range nodes[1:4] {
			suspect(n)
		}
		time.Sleep(stragglerWait - maxPollPause)
		suspect(nodes[4])
		time.Sleep(3 * maxPollPause)
		thaw()
		time.Sleep(time.Second)
		if !nodes[1].leads(term + 1) {
			t.Errorf("%s leads term %d, want n2 to lead term %d", nodes[1].View().Leader.Name, nodes[1].View().term, term+1)
		}
	})
}
