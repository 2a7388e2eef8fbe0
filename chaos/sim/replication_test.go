package sim

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/simnet"
)

var silence = simnet.Fate{Loss: simnet.Silence}

// catchUpBound allows for one timeout of Raft's transport.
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

// The leader repeats the append, whose previous entry is now only in the follower's snapshot.
func TestALostReplyToTheEntriesAfterASnapshot(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3, snapshotOften)
		late := nodes[2]
		late.kill()
		last := w.compactPastAbsentees()

		installed := false
		hit := w.once(silence, func(m message) bool {
			installed = installed || m.kind == snapshotKind
			return installed && m.from == late.name && m.kind == appendKind
		})
		late.start()
		w.awaitCaughtUp(catchUpBound, nodes)
		if sent := w.snapshotsSent(late); !hit.Load() || sent != 1 {
			w.Errorf("%d snapshots were sent, want 1; the reply was lost: %v", sent, hit.Load())
		}
		nodes[1].kill()
		w.wantNext("gapless", last+1)
	})
}

// Raft reads a snapshot in its main loop, where it also votes.
func TestALeaderThatVanishesHalfwayThroughASnapshot(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3, snapshotOften)
		nodes[2].kill()
		last := w.compactPastAbsentees()
		hit := w.once(simnet.Fate{Loss: simnet.Truncation}, func(m message) bool { return m.kind == "more of "+snapshotKind })
		nodes[2].start()
		w.eventually(patience, "the snapshot", holds(hit.Load))
		nodes[0].cutPower()
		w.within(6*time.Second, "the failover", func() { w.wantNext("gapless", last+1) })
	})
}

// To install it would take the follower's state and its list of members back.
func TestASnapshotThatArrivesAfterItsSuccessor(t *testing.T) {
	simulate(t, func(w *world) {
		const delay = 5 * time.Second
		nodes := w.form(3, snapshotOften)
		nodes[2].kill()
		w.compactPastAbsentees()
		hit := w.once(simnet.Fate{Delay: delay}, func(m message) bool { return m.kind == snapshotKind })
		nodes[2].start()
		w.awaitCaughtUp(catchUpBound, nodes)
		fresh := w.start(1)[0]
		w.operate("member add", nodes, add(fresh))

		time.Sleep(delay)
		w.awaitCaughtUp(0, w.all())
		status, err := nodes[2].ask(nil)
		if w.must(err); !hit.Load() || len(status.GetMembers()) != 4 {
			w.Errorf("it knows %d members, want 4; the snapshot was delayed: %v", len(status.GetMembers()), hit.Load())
		}
	})
}

// A deposed leader has entries that were never committed, up to and past the index of
// the snapshot that it is sent. None may be applied, or passed on when it leads again.
func TestAConflictingTailThatReachesTheSnapshot(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3, onlyFirstStands, func(n *node) { n.config.SnapshotEvery = 4 })
		old := nodes[0]
		stop := w.pileUpUncommitted(nodes, 10)
		old.kill()
		stop()
		last := w.commit(10)
		time.Sleep(snapshotWait)

		old.start()
		w.awaitCaughtUp(catchUpBound, nodes)
		if w.snapshotsSent(old) != 1 {
			w.Errorf("%d snapshots were sent, want 1", w.snapshotsSent(old))
		}
		w.transferTo(old)
		fresh := w.start(1)[0]
		w.operate("member add", nodes, add(fresh))
		w.wantNext("gapless", last+1)
		w.awaitCaughtUp(catchUpBound, w.all())
	})
}

// The follower that was away must vote for a member that its log does not name yet.
func TestAMajorityInWhichOneHasNotHeardOfTheOther(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3)
		away, fresh := nodes[2], w.start(1)[0]
		away.kill()
		w.operate("member add", nodes, add(fresh))
		w.operate("member remove", nodes, remove(nodes[1]))
		last := w.commit(1)
		each(nodes[:2], (*node).kill)
		away.start()
		w.within(3*time.Second, "the election", func() { w.wantNext("gapless", last+1) })
	})
}

// Raft doubles its pause after each error, up to 10 s.
func TestAMemberThatReturnsIsCaughtUpAtOnce(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3)
		for _, absence := range []time.Duration{11 * time.Second, 14 * time.Second} {
			nodes[2].kill()
			w.commit(1)
			time.Sleep(absence)
			nodes[2].start()
			w.awaitCaughtUp(time.Second, nodes)
		}
	})
}

func TestAMemberThatMakesNoProgressIsLoggedShownAndCounted(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3)
		leader, stuck := nodes[0], nodes[2]
		time.Sleep(10 * time.Second)
		if seconds := stuck.metric("idraft_stalled_seconds_total"); seconds != 0 {
			w.Errorf("an idle member has stalled for %v s", seconds)
		}

		stop := w.intercept(loseEntriesTo(stuck))
		w.commit(3)
		time.Sleep(12 * time.Second)
		w.wantText(stuck.logged(), "WARN this node makes no progress")
		w.wantText(leader.logged(), "WARN member makes no progress member=n3")
		status, err := leader.ask(nil)
		w.must(err)
		if shown := status.GetMembers()[2]; !shown.GetStalled() || !strings.Contains(shown.GetProblem(), "3 entries behind") {
			w.Errorf("status shows %v", shown)
		}
		if code, _ := stuck.get("/readyz"); code != http.StatusServiceUnavailable {
			w.Errorf("/readyz says %d", code)
		}
		if seconds, spare := stuck.metric("idraft_stalled_seconds_total"), leader.metric("idraft_spare_voters"); seconds < 5 || spare != 0 {
			w.Errorf("the metrics show %v s of stall and %v spare voters", seconds, spare)
		}

		stop()
		w.awaitCaughtUp(catchUpBound, nodes)
		time.Sleep(time.Second)
		w.wantText(stuck.logged(), "INFO this node makes progress again")
		w.wantText(leader.logged(), "INFO member is back member=n3")
	})
}
