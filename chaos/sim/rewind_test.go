package sim

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/simnet"
)

func TestAMemberThatIsPutBackHealsByItself(t *testing.T) {
	for _, name := range []string{"the leader", "a follower"} {
		t.Run(name, func(t *testing.T) {
			atBothSizes(t, func(sim *simulation, size int) {
				nodes, books := sim.form(size, snapshotOften), sim.newLedger()
				n := nodes[map[string]int{"the leader": 0, "a follower": 1}[name]]
				old := n.copyDisk()
				books.takeAndSettle(nodes[0], 2*frequentSnapshots)
				stop := books.keepAsking(nodes)
				n.putBack(old)
				n.start()
				time.Sleep(startBound)
				stop()

				sim.awaitCaughtUp(time.Second, nodes)
				sim.wantText(n.logged(), "this member's disk was put back", "votes again")
				if rewinds, rewound := n.metric("idraft_rewinds_total"), n.metric("idraft_rewound"); rewinds != 1 || rewound != 0 {
					sim.Errorf("it has counted %v rewinds, and its gauge is %v", rewinds, rewound)
				}
				sim.transferTo(n)
				books.wantAboveAll(n)
				books.wantNoRepeats()
			})
		})
	}
}

// n3 lacks the IDs, and n2 has forgotten them. Only n3's memory of n2 shows that.
func TestARewoundMemberElectsNobodyUntilTheOneWithTheEntriesIsBack(t *testing.T) {
	simulate(t, func(sim *simulation) {
		n1, n2, _, books := rewindBehindAStoppedMember(sim)
		books.wantNothing(sim.except(n1), 3*startBound)
		if code, body := n2.get("/readyz"); code != http.StatusServiceUnavailable {
			sim.Errorf("the rewound member is ready: %s", body)
		} else {
			sim.wantText(body, "disk was put back", "which n3 knows")
		}

		n1.start()
		books.wantAboveAll(n2)
		sim.awaitCaughtUp(startBound, sim.all())
		books.wantNoRepeats()
	})
}

func rewindBehindAStoppedMember(sim *simulation) (n1, n2, n3 *node, books *ledger) {
	nodes, books := sim.form(3), sim.newLedger()
	n1, n2, n3 = nodes[0], nodes[1], nodes[2]
	old := n2.copyDisk()
	books.take(n1, 1)
	time.Sleep(100 * time.Millisecond) // n3 brings its evidence up to date as it stops
	n3.stop()
	books.takeAndSettle(n1, 5)
	n1.kill()
	n2.putBack(old)
	n2.start()
	n3.start()
	return n1, n2, n3, books
}

func TestARewoundMemberStaysRewoundAcrossARestart(t *testing.T) {
	simulate(t, func(sim *simulation) {
		_, n2, n3, _ := rewindBehindAStoppedMember(sim)
		time.Sleep(time.Second)
		n3.kill()
		n2.restart()
		if n2.metric("idraft_rewound") != 1 {
			sim.Error("it has forgotten that it was put back")
		}
	})
}

func TestAResumeGoesOnWithoutAMemberWhoseEvidenceHaltsItAgain(t *testing.T) {
	simulate(t, func(sim *simulation) {
		n1, n2, n3, books := rewindBehindAStoppedMember(sim)
		time.Sleep(startBound)
		sim.operate("resume", []*node{n2, n3}, resume(2))
		sim.wantText(n3.logged(), "an admin has begun a resume")
		books.take(n2, 1)
		if books.excuseRepeats() == nil {
			sim.Fatal("the skip was meant to be too small")
		}

		n1.start()
		sim.wantText(sim.awaitHalt(time.Second, sim.all()), "n1 missed the last resume")
		sim.operate("resume", sim.all(), resume(0))
		books.wantAboveAll(n1)
		sim.awaitCaughtUp(time.Second, sim.all())
	})
}

// The copy of n2 is as new as n3's last sight of it, so only n1 can tell.
func TestAMemberThatReturnsWithLostEntriesHaltsTheCluster(t *testing.T) {
	for name, compacted := range map[string]bool{"soon": false, "after many terms and snapshots": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes, books := sim.form(3, snapshotOften), sim.newLedger()
				n1, n2, n3 := nodes[0], nodes[1], nodes[2]
				n3.stop()
				old := n2.copyDisk()
				books.take(n1, 5)
				n1.kill()
				n2.putBack(old)
				n2.start()
				n3.start()
				books.take(n2, 1)
				for i := 0; compacted && i < 3; i++ {
					books.takeAndSettle(n2, 2*frequentSnapshots)
					n2.restart()
					n3.restart()
				}
				books.take(n2, 1)
				if books.excuseRepeats() == nil {
					sim.Fatal("the test has lost no history")
				}

				n1.start()
				sim.awaitHalt(fastFailover, nodes)
				wantHaltUntilResumed(sim, nodes, books)
			})
		})
	}
}

// No later entry proves this one to be committed, so the leader must have stored that.
func TestALeaderThatCrashedJustAfterOneEntryHaltsTheClusterThatLostIt(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		n1, n2, n3 := nodes[0], nodes[1], nodes[2]
		time.Sleep(evidenceDelay)
		n3.stop()
		old := n2.copyDisk()
		sim.wantNext("gapless", 1)
		time.Sleep(5 * maxSync)
		n1.kill()
		n2.putBack(old)
		each(nodes[1:], (*node).start)
		sim.wantNext("gapless", 1)
		n1.start()
		sim.awaitHalt(fastFailover, nodes)
	})
}

func TestASilentMemberDoesNotKeepAHaltFromTheOthers(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.form(5), sim.newLedger()
		each(nodes[3:], (*node).stop)
		old := copyDisks(nodes[1:3])
		books.takeAndSettle(nodes[0], 5)
		nodes[0].kill()
		for n, disk := range old {
			n.putBack(disk)
		}
		each(nodes[1:], (*node).start)
		books.take(nodes[1], 1)
		sim.isolate(nodes[4])
		sim.network.Cut(func(from, to string) bool { return from == "n1" && to != "n2" && isNode(to) })
		time.Sleep(2*time.Second + fastFailover)
		nodes[0].start()
		sim.awaitHalt(fastFailover, nodes[:4])
	})
}

// The disks that are put back list fewer members than there are, and cannot call the rest.
func TestMembersPutBackToBeforeTheClusterGrew(t *testing.T) {
	for _, c := range []struct {
		before, after, putBack int
		halts                  bool
	}{{1, 3, 1, false}, {3, 5, 2, false}, {3, 5, 3, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				first, books := sim.form(c.before, func(n *node) { n.config.ElectionTimeout = 100 * time.Millisecond }), sim.newLedger()
				sim.awaitCaughtUp(time.Second, first)
				old := copyDisks(first[:c.putBack])
				for _, n := range sim.start(c.after - c.before) {
					sim.operate("member add", first, add(n))
				}
				nodes := sim.all()
				books.takeAndSettle(nodes[0], 5)
				for n, disk := range old {
					n.putBack(disk)
				}
				time.Sleep(startBound + 10*time.Millisecond)
				each(first[:c.putBack], (*node).start)
				stop := books.keepAsking(nodes)
				time.Sleep(startBound)
				stop()
				if c.halts {
					sim.operate("resume", nodes, resume(0))
				}
				books.wantAboveAll(nodes[0])
				books.wantNoRepeats()
				sim.awaitCaughtUp(time.Second, nodes)
			})
		})
	}
}

// growAndPutBack grows a cluster from n1 to three members, and puts back n1, which stays down.
func growAndPutBack(sim *simulation, adjust ...func(*node)) ([]*node, *ledger) {
	first, books := sim.form(1, adjust...), sim.newLedger()
	old := first[0].copyDisk()
	for _, n := range sim.start(2, adjust...) {
		sim.operate("member add", first, add(n))
	}
	books.takeAndSettle(first[0], 5)
	first[0].putBack(old)
	return sim.all(), books
}

func TestASilentMemberDoesNotKeepAWitnessFromCallingInTime(t *testing.T) {
	t.Parallel()
	for offset := range 3 {
		simulateSeed(t, 1, func(sim *simulation) {
			nodes, books := growAndPutBack(sim, func(n *node) { n.config.ElectionTimeout = 3 * time.Second })
			nodes[2].cutPower()
			time.Sleep(startBound + time.Duration(offset)*time.Second)
			nodes[0].start()
			books.wantNothing(nodes[:1], startBound)
		})
	}
}

// wantHaltUntilResumed checks that a halted cluster issues nothing, even after restarts, and
// that a resume with no skip goes on above every ID.
func wantHaltUntilResumed(sim *simulation, nodes []*node, books *ledger) {
	sim.Helper()
	books.wantNothing(nodes, time.Second, "the cluster is halted", "idraft cluster resume")
	each(nodes, (*node).kill)
	each(nodes, (*node).start)
	books.wantNothing(nodes, startBound, "the cluster is halted")
	for _, n := range nodes {
		if n.metric("idraft_halted") != 1 {
			sim.Errorf("the gauge of %s shows no halt", n.name)
		}
	}

	sim.operate("resume", nodes, resume(0))
	for _, n := range nodes {
		sim.transferTo(n)
		books.wantAboveAll(n)
	}
	sim.awaitCaughtUp(time.Second, nodes)
	each(nodes, (*node).restart)
	books.wantAboveAll(nodes[0])
	sim.awaitCaughtUp(time.Second, nodes)
	books.wantNoRepeats()
}

// The followers elect each other in a term that is below the old leader's, the same, or above.
func TestALeaderThatWakesUpAfterItsFollowersWerePutBackHaltsTheCluster(t *testing.T) {
	for laterTerms := range 3 {
		t.Run(fmt.Sprint(laterTerms, " later terms"), func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes, books := sim.form(3), sim.newLedger()
				sim.awaitCaughtUp(time.Second, nodes)
				old := copyDisks(nodes)
				for term := range laterTerms {
					sim.transferTo(nodes[1+term])
				}
				leader := sim.leader()
				followers := sim.except(leader)
				books.takeAndSettle(leader, 5)
				wake := leader.pause()
				for _, n := range followers {
					n.putBack(old[n])
				}
				each(followers, (*node).start)
				books.take(followers[0], 1)
				books.excuseRepeats()

				wake()
				books.wantNothing([]*node{leader}, time.Second)
				sim.awaitHalt(0, nodes)
				wantHaltUntilResumed(sim, nodes, books)
			})
		})
	}
}

// In the simulation a paused leader's timers run on. Long timers keep it leading all the same.
func TestALeaderThatWasOutOfTouchServesNothingFromItsWindow(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.form(3, func(n *node) { n.config.ElectionTimeout = longTimeout }), sim.newLedger()
		books.take(nodes[0], 1)
		sim.isolate(nodes[0])
		time.Sleep(longTimeout / 2)
		books.wantNothing(nodes[:1], time.Second)
	})
}

func TestAMajorityThatIsPutBackBesideAWitnessRepeatsNothing(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes, books := sim.form(size), sim.newLedger()
		majority := nodes[size/2:]
		old := copyDisks(majority)
		books.takeAndSettle(nodes[0], 5)
		stop := books.keepAsking(nodes)
		for _, n := range majority {
			n.putBack(old[n])
		}
		each(majority, (*node).start)
		sim.wantText(sim.awaitHalt(time.Second, nodes), "lost log entries that they had stored")
		stop()
		wantHaltUntilResumed(sim, nodes, books)
	})
}

// The copies are newer than anybody's memory of the followers, so they do not count as
// rewound. They still must not elect each other while the leader knows of later entries.
func TestNobodyIsElectedWhoLacksAnEntryThatIsKnownToBeCommitted(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.form(3), sim.newLedger()
		sim.awaitCaughtUp(time.Second, nodes)
		old := copyDisks(nodes[1:])
		stop := sim.intercept(func(m message) simnet.Fate {
			if m.kind == "exchange" {
				return silence
			}
			return simnet.Fate{}
		})
		books.take(nodes[0], 5)
		for _, n := range nodes[1:] {
			n.putBack(old[n])
		}
		nodes[0].stop()
		stop()
		nodes[0].config.ElectionTimeout = startBound
		each(nodes, (*node).start)
		books.wantAboveAll(nodes[1])
		books.wantNoRepeats()
		sim.wantNoFalseAlarm()
	})
}

func TestAllMembersPutBackToDifferentTimesHaltTheCluster(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes, books := sim.form(size), sim.newLedger()
		old := map[*node]image{}
		for _, n := range nodes {
			old[n] = n.copyDisk()
			books.takeAndSettle(nodes[0], 1)
		}
		for _, n := range nodes {
			n.putBack(old[n])
		}
		each(nodes, (*node).start)
		books.wantNothing(nodes, startBound)
		sim.awaitHalt(0, nodes)
		sim.operate("resume", nodes, resume(1_000_000))
		books.wantAboveAll(nodes[0])
		sim.awaitCaughtUp(time.Second, nodes)
	})
}

func TestAllMembersPutBackTogetherAreNoticedOnlyByAClient(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		old := copyDisks(nodes)
		orders := sim.client(application, nodes...).Sequence("ordered")
		_, err := orders.Next(sim.Context())
		must.Succeed(sim, err)
		for _, n := range nodes {
			n.putBack(old[n])
		}
		each(nodes, (*node).start)
		_, err = orders.Next(sim.Context())
		sim.wantError(err, ids.ErrBackwards)

		time.Sleep(fastFailover)
		each(nodes, (*node).restart)
		for _, n := range nodes {
			if n.metric("idraft_alarm") != 1 || n.haltCause() != "" {
				sim.Errorf("%s has no alarm, or is halted", n.name)
			}
		}
	})
}
