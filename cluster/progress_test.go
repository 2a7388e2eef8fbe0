package cluster

import (
	"testing"
	"time"
)

func TestAMemberThatIsBehindIsStalledOnlyIfItAppliesNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		form(t, nodes)
		time.Sleep(time.Second)
		n := nodes[1]
		applied := n.State().Meta().Index
		for before, want := range map[uint64]bool{applied: true, applied - 1: false} {
			n.lag.Store(&lag{entries: 100, applied: before, since: time.Now().Add(-slowReplication)})
			n.noteLag(Report{Role: Leader, Applied: applied + 100})
			if err := n.stalled(); (err != nil) != want {
				t.Errorf("after %d entries in %v, stalled returned %v", applied-before, slowReplication, err)
			}
		}
	})
}
