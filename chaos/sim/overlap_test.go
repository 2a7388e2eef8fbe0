package sim

import (
	"context"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/simnet"
)

// loseAnEntry has n1 append an entry that never reaches the disk of n, and then cuts n's power. No
// ID may come of that entry meanwhile.
func (sim *simulation) loseAnEntry(n *node) (restore func()) {
	sim.Helper()
	s := sim.client(application, sim.all()[0]).Sequence("gapless")
	time.Sleep(2 * time.Second) // The evidence is stored, so the next write is the entry's.
	n.lastProcess().mount.loseNextWrite()
	ctx, cancel := context.WithTimeout(sim.Context(), 1500*time.Millisecond) // The members exchange statements meanwhile.
	defer cancel()
	id, err := s.Next(ctx)
	if err == nil {
		sim.Fatalf("%d was issued, although %s has not synced it", id, n.name)
	}
	sim.wantError(err, ids.ErrUnavailable)
	return n.cutPower()
}

// Only n2 stores the entry, so n1 and n3 rightly go on without it. Had n2 been told that it is
// committed, it would apply it, and halt the cluster over the entry that takes its place.
func TestAnEntryThatTheLeaderHasNotSyncedIsNotCommitted(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		nodes[2].kill()
		sent := sim.interceptOnce(simnet.Fate{}, func(m message) bool { return m.kind == appendKind && m.from == "n2" })
		restore := sim.loseAnEntry(nodes[0])
		if !sent.Load() {
			sim.Error("n2 did not store the entry while the leader was writing it")
		}

		heal := sim.isolate(nodes[1])
		restore()
		nodes[2].start()
		sim.wantNext("gapless", 1)
		heal()
		sim.awaitCaughtUp(recoveryBound, nodes)
		sim.wantNoFalseAlarm()
	})
}

// The follower's copy is committed in a later term, and the old leader is merely behind.
func TestAnEntryThatTheLeaderHasLostMayStillCommit(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		nodes[2].kill()
		sim.loseAnEntry(nodes[0])()
		sim.wantNext("gapless", 2)
		sim.awaitCaughtUp(catchUpBound, nodes[:2])
		sim.wantNoFalseAlarm()
	})
}

// No acknowledgement could be held back, since Raft needs none.
func TestAnOnlyVoterCommitsNothingThatItHasNotSynced(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.loseAnEntry(sim.form(1)[0])()
		sim.wantNext("gapless", 1)
	})
}

func TestAFollowerAcknowledgesNothingThatItHasNotSynced(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		nodes[2].kill()
		sim.loseAnEntry(nodes[1])()
		sim.wantNext("gapless", 2)
		sim.wantNoFalseAlarm()
	})
}
