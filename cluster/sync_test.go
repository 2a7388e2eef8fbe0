package cluster

import (
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/must"
)

// A follower learns that an entry is committed only with the leader's next append.
func TestSyncWaitsForAllThatWasCommittedBeforeTheCall(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		term, leader, follower := form(t, nodes), nodes[0], nodes[1]
		time.Sleep(time.Second)

		// Another caller's question is answered before the commit, and the answer is slow.
		arrive := make(chan struct{})
		leader.port.reportsAfter.Store(&arrive)
		go func() { _ = follower.Sync(t.Context()) }()
		time.Sleep(10 * time.Millisecond)
		_, err := term.Commit([]fsm.Command{&fsm.Open{}})
		must.Succeed(t, err)
		time.AfterFunc(time.Microsecond, func() { close(arrive) })

		must.Succeed(t, follower.Sync(t.Context()))
		if got, want := follower.State().Meta().Index, leader.State().Meta().Index; got != want {
			t.Errorf("the follower is at entry %d, want %d", got, want)
		}
	})
}
