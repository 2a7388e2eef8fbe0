package cluster

import (
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

// There is another voter when the entry is appended, but the leader's copy alone commits it.
func TestTheRemovalOfTheLastOtherVoterIsSyncedBeforeItCommits(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		r := bootstrap(t, nodes).raft
		must.Succeed(t, r.RemoveServer(nodes[2].self.ID, 0, 0).Error())
		time.Sleep(time.Second)
		before, thaw := r.CommitIndex(), nodes[0].disk.freeze()
		removal := r.RemoveServer(nodes[1].self.ID, 0, 0)
		time.Sleep(100 * time.Millisecond)
		if got := r.CommitIndex(); got != before {
			t.Errorf("entry %d is committed, although the leader has synced only entry %d", got, before)
		}
		thaw()
		must.Succeed(t, removal.Error())
	})
}
