package sim

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/simnet"
)

var silence = simnet.Fate{Loss: simnet.Silence}

// catchUpBound is how long a member may take to catch up. It allows for one timeout of
// Raft's transport.
const catchUpBound = 4 * time.Second

// loseEntriesTo lets heartbeats pass and no entries, like a link that drops large packets.
func loseEntriesTo(nodes ...*node) func(message) simnet.Fate {
	return func(m message) simnet.Fate {
		if m.kind == appendKind && slices.Contains(names(nodes), m.to) {
			return silence
		}
		return simnet.Fate{}
	}
}

// The leader repeats an append whose previous entry the follower holds only in its
// snapshot. The follower must accept it, or be sent that snapshot for ever.
func TestALostReplyToTheEntriesAfterASnapshot(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3, snapshotOften)
		late := nodes[2]
		late.kill()
		last := sim.compactLog()

		installed := false
		hit := sim.interceptOnce(silence, func(m message) bool {
			installed = installed || m.kind == snapshotKind
			return installed && m.from == late.name && m.kind == appendKind
		})
		late.start()
		sim.awaitCaughtUp(catchUpBound, nodes)
		if sent := sim.snapshotsSent(late); !hit.Load() || sent != 1 {
			sim.Errorf("%d snapshots were sent, want 1; the reply was lost: %v", sent, hit.Load())
		}
		nodes[1].kill()
		sim.wantNext("gapless", last+1)
	})
}

// Raft reads a snapshot in its main loop, where it also votes. A follower that waited
// for the rest of the snapshot without a limit would block the election.
func TestALeaderThatVanishesHalfwayThroughASnapshot(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3, snapshotOften)
		nodes[2].kill()
		last := sim.compactLog()
		hit := sim.interceptOnce(simnet.Fate{Loss: simnet.Truncation}, func(m message) bool { return m.kind == "more of "+snapshotKind })
		nodes[2].start()
		must.Eventually(sim, "the snapshot", must.Hold(hit.Load))
		nodes[0].cutPower()
		sim.within(6*time.Second, "the failover", func() { sim.wantNext("gapless", last+1) })
	})
}

// Installing the delayed snapshot would roll back the follower's state and its list of
// members.
func TestADelayedSnapshotIsNotInstalledOverNewerState(t *testing.T) {
	simulate(t, func(sim *simulation) {
		const delay = 5 * time.Second
		nodes := sim.form(3, snapshotOften)
		nodes[2].kill()
		sim.compactLog()
		hit := sim.interceptOnce(simnet.Fate{Delay: delay}, func(m message) bool { return m.kind == snapshotKind })
		nodes[2].start()
		sim.awaitCaughtUp(catchUpBound, nodes)
		fresh := sim.start(1)[0]
		sim.operate("member add", nodes, add(fresh))

		time.Sleep(delay)
		sim.awaitCaughtUp(0, sim.all())
		status, err := nodes[2].clusterStatus(nil)
		must.Succeed(sim, err)
		if !hit.Load() || len(status.GetMembers()) != 4 {
			sim.Errorf("it knows %d members, want 4; the snapshot was delayed: %v", len(status.GetMembers()), hit.Load())
		}
	})
}

// A deposed leader has entries that were never committed, up to and past the index of
// the snapshot that it is sent. None may be applied, or passed on when it leads again.
func TestAConflictingTailThatReachesTheSnapshot(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3, onlyN1Campaigns, func(n *node) { n.config.SnapshotEvery = 4 })
		old := nodes[0]
		stop := sim.appendUncommitted(nodes, 10)
		old.kill()
		stop()
		last := sim.commit(10)
		time.Sleep(snapshotWait)

		old.start()
		sim.awaitCaughtUp(catchUpBound, nodes)
		if sim.snapshotsSent(old) != 1 {
			sim.Errorf("%d snapshots were sent, want 1", sim.snapshotsSent(old))
		}
		sim.transferTo(old)
		fresh := sim.start(1)[0]
		sim.operate("member add", nodes, add(fresh))
		sim.wantNext("gapless", last+1)
		sim.awaitCaughtUp(catchUpBound, sim.all())
	})
}

// The only majority left is a new member, and a follower that was down when it was
// added.
func TestAFollowerVotesForAMemberThatItsLogDoesNotName(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		away, fresh := nodes[2], sim.start(1)[0]
		away.kill()
		sim.operate("member add", nodes, add(fresh))
		sim.operate("member remove", nodes, remove(nodes[1]))
		last := sim.commit(1)
		each(nodes[:2], (*node).kill)
		away.start()
		sim.within(3*time.Second, "the election", func() { sim.wantNext("gapless", last+1) })
	})
}

// Raft doubles its pause after each failure to replicate, up to 10 s. A member that
// comes back must not have to wait for that pause.
func TestAMemberThatReturnsIsCaughtUpAtOnce(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		for _, absence := range []time.Duration{11 * time.Second, 14 * time.Second} {
			nodes[2].kill()
			sim.commit(1)
			time.Sleep(absence)
			nodes[2].start()
			sim.awaitCaughtUp(time.Second, nodes)
		}
	})
}

func TestAMemberThatMakesNoProgressIsLoggedShownAndCounted(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		leader, stuck := nodes[0], nodes[2]
		time.Sleep(10 * time.Second)
		if seconds := stuck.metric("idraft_stalled_seconds_total"); seconds != 0 {
			sim.Errorf("an idle member has stalled for %v s", seconds)
		}

		stop := sim.intercept(loseEntriesTo(stuck))
		sim.commit(3)
		time.Sleep(12 * time.Second)
		sim.wantText(stuck.logged(), "WARN this node makes no progress")
		sim.wantText(leader.logged(), "WARN member makes no progress member=n3")
		status, err := leader.clusterStatus(nil)
		must.Succeed(sim, err)
		if shown := status.GetMembers()[2]; !shown.GetStalled() || !strings.Contains(shown.GetProblem(), "3 entries behind") {
			sim.Errorf("status shows %v", shown)
		}
		if code, _ := stuck.get("/readyz"); code != http.StatusServiceUnavailable {
			sim.Errorf("/readyz says %d", code)
		}
		if seconds, spare := stuck.metric("idraft_stalled_seconds_total"), leader.metric("idraft_spare_voters"); seconds < 5 || spare != 0 {
			sim.Errorf("the metrics show %v s of stall and %v spare voters", seconds, spare)
		}

		stop()
		sim.awaitCaughtUp(catchUpBound, nodes)
		time.Sleep(time.Second)
		sim.wantText(stuck.logged(), "INFO this node makes progress again")
		sim.wantText(leader.logged(), "INFO member is back member=n3")
	})
}
