package cluster

import (
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/must"
)

func TestAMemberThatIsBehindIsStalledOnlyIfItAppliesNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		bootstrap(t, nodes)
		time.Sleep(time.Second)
		n := nodes[1]
		applied := n.State().Meta().Index
		for before, want := range map[uint64]bool{applied: true, applied - 1: false} {
			n.lag.Store(&lag{entries: 100, applied: before, since: time.Now().Add(-slowReplication)})
			n.recordLag(Report{Role: Leader, Applied: applied + 100})
			if err := n.stalled(); (err != nil) != want {
				t.Errorf("after %d entries in %v, stalled returned %v", applied-before, slowReplication, err)
			}
		}
	})
}

// A follower learns that an entry is committed only with the leader's next append.
func TestSyncWaitsForAllThatWasCommittedBeforeTheCall(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership, leader, follower := bootstrap(t, nodes), nodes[0], nodes[1]
		time.Sleep(time.Second)

		// The leader answers another caller's request before the commit, but the answer
		// arrives after it.
		arrive := make(chan struct{})
		leader.port.reportsAfter.Store(&arrive)
		go func() { _ = follower.Sync(t.Context()) }()
		time.Sleep(10 * time.Millisecond)
		_, err := leadership.Commit([]fsm.Command{&fsm.Open{}})
		must.Succeed(t, err)
		time.AfterFunc(time.Microsecond, func() { close(arrive) })

		must.Succeed(t, follower.Sync(t.Context()))
		if got, want := follower.State().Meta().Index, leader.State().Meta().Index; got != want {
			t.Errorf("the follower is at entry %d, want %d", got, want)
		}
	})
}

func TestTheFirstReadingOfClusterTimeNeedsAMajorityThatAgrees(t *testing.T) {
	at := time.Now()
	clock := func(ahead time.Duration) Report {
		return Report{Role: Follower, Clock: at.Add(ahead).UnixMicro(), readAt: at}
	}
	right, near, wrong, away := clock(0), clock(10*time.Millisecond), clock(-time.Hour), Report{Role: Unreachable}
	for name, c := range map[string]struct {
		reports []Report
		want    bool
	}{
		"two of three agree":  {[]Report{right, near, away}, true},
		"two of three differ": {[]Report{right, wrong, away}, false},
		"one of three":        {[]Report{right, away, away}, false},
		"two of five agree":   {[]Report{right, near, wrong, away, away}, false},
		"three of five agree": {[]Report{right, near, wrong, right, away}, true},
	} {
		got, ok := agreedTime(slices.Repeat([]server{{voter: true}}, len(c.reports)), c.reports)
		if ok != c.want || ok && got.now(at).Sub(at).Abs() > time.Millisecond {
			t.Errorf("%s: got a clock that is %v ahead, %v", name, got.now(at).Sub(at), ok)
		}
	}
}

func TestSyncDoesNotWaitForALeaderThatHasBeenReplaced(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership, follower := bootstrap(t, nodes), nodes[2]
		time.Sleep(time.Second)
		arrive := make(chan struct{})
		defer close(arrive)
		nodes[0].port.reportsAfter.Store(&arrive)
		go func() { _ = leadership.Transfer(t.Context(), nodes[1].self.ID) }()

		began := time.Now()
		must.Succeed(t, follower.Sync(t.Context()))
		if took := time.Since(began); took > follower.callTimeout()/2 {
			t.Errorf("it took %v", took)
		}
	})
}
