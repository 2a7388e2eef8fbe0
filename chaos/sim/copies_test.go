package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

// wantAddresses checks that the members are recorded at the addresses of the given nodes.
func (sim *simulation) wantAddresses(nodes []*node) {
	sim.Helper()
	must.Eventually(sim, "the addresses", func() error {
		status, err := nodes[1].clusterStatus(nil)
		var got, want []string
		for i, m := range status.GetMembers() {
			got, want = append(got, m.GetMember().GetEndpoint()), append(want, nodes[i].endpoint())
		}
		if err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
			err = fmt.Errorf("the members are at %v, want %v", got, want)
		}
		return err
	})
}

func TestCopiesOfARunningClusterAreTurnedAwayForGood(t *testing.T) {
	for _, peers := range []bool{false, true} {
		t.Run(fmt.Sprint("with peers ", peers), func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes, books := sim.form(3), sim.newLedger()
				books.take(nodes[0], 1)
				copies := sim.clones(nodes, peers)
				each(copies, (*node).wantTurnedAway)

				nodes[0].kill()
				copies[0].wantTurnedAway()
				books.wantAboveAll(nodes[1])
				books.wantAboveAll(nodes[2])
				sim.wantAddresses(nodes)
				sim.wantNoFalseAlarm()
			})
		})
	}
}

func TestTheOtherMembersTurnAwayACopyThatCannotReachItsOriginal(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		clone := sim.clones(nodes[:1], false)[0]
		sim.network.Cut(func(from, to string) bool { return from == clone.name && to == nodes[0].name })
		clone.wantTurnedAway()
		sim.within(fastFailover, "a commit", func() { sim.wantNext("gapless", 1) })
		sim.wantAddresses(nodes)
		sim.wantNoFalseAlarm()
	})
}

// A copy whose original does not answer is a member that has moved. The original is then the
// newcomer, although it has connections from before.
func TestAnOriginalThatWasPausedWhileItsCopyTookOverIsTurnedAway(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.form(3), sim.newLedger()
		books.take(nodes[0], 1)
		clone := sim.clones(nodes[2:], false)[0]
		nodes[2].lastProcess().mayFail.Store(true)
		wake := nodes[2].pause()
		clone.start()
		members := []*node{nodes[0], nodes[1], clone}
		time.Sleep(startBound)
		sim.wantAddresses(members)

		wake()
		sim.wantText(nodes[2].awaitExit().Error(), "is a copy of member", clone.name+peerPort)
		books.wantAboveAll(clone)
		sim.awaitCaughtUp(time.Second, members)
	})
}

func TestAnOriginalThatIsTurnedAwayStillStopsTheOlderCopiesInItsPlace(t *testing.T) {
	for name, returnsAfter := range map[string]time.Duration{"before they have a leader": 600 * time.Millisecond, "after": startBound} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes, books := sim.form(3), sim.newLedger()
				nodes[2].stop()
				clones := sim.clones(nodes[:2], true)
				books.takeAndSettle(nodes[0], 5)
				each(nodes[:2], (*node).kill)
				members := slices.Concat(clones, nodes[2:])
				each(members, (*node).start)
				time.Sleep(returnsAfter)

				nodes[0].wantTurnedAway()
				time.Sleep(fastFailover)
				books.wantNothing(members, startBound)
				sim.operate("resume", members, resume(1_000_000))
				books.wantAboveAll(nodes[2])
			})
		})
	}
}

func TestAnOriginalThatIsTurnedAwayHaltsCopiesFromBeforeAResume(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		time.Sleep(evidenceDelay)
		clones := sim.clones(nodes, true)
		haltByPuttingBack(sim, nodes, sim.newLedger())
		sim.operate("resume", nodes, resume(0))
		each(nodes, (*node).kill)
		each(clones, (*node).start)
		time.Sleep(startBound)

		nodes[0].config.Peers = clones[0].config.Peers
		nodes[0].wantTurnedAway()
		sim.wantText(sim.awaitHalt(fastFailover, clones), "lost a resume", "the earlier n1 at n1:7401")
	})
}

// Two of the copies have served for a while, and still look for the third member.
func TestATwinThatReachesProductionIsTurnedAwayAndHaltsNothing(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes, books := sim.form(3), sim.newLedger()
		twins := sim.clones(nodes[:2], true)
		books.takeAndSettle(nodes[0], 1)
		isTwin := func(host string) bool { return slices.Contains(names(twins), host) }
		heal := sim.network.Cut(func(from, to string) bool { return isNode(from) && isNode(to) && isTwin(from) != isTwin(to) })
		for _, n := range twins {
			must.Succeed(sim, n.tryStart(true))
		}
		sim.newLedger().takeAndSettle(twins[0], 1)

		heal()
		for _, n := range twins {
			sim.wantText(n.awaitExit().Error(), "is a copy of member")
		}
		books.wantAboveAll(nodes[2])
		sim.wantNoFalseAlarm()
	})
}

func TestACopyLeavesOnceItReachesItsOriginal(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		clone := sim.clones(nodes[:1], false)[0]
		sim.network.Cut(func(from, to string) bool { return from == clone.name && to != nodes[0].name })
		heal := sim.isolate(clone)
		must.Succeed(sim, clone.tryStart(true))
		time.Sleep(startBound)
		heal()
		sim.wantText(clone.awaitExit().Error(), "is a copy of member")
	})
}

func TestAChangeOfAllAddressesIsNoAlarm(t *testing.T) {
	for name, leave := range map[string]func(*node){"closed": (*node).stop, "silent": func(n *node) { n.cutPower() }} {
		t.Run("the old ones are "+name, func(t *testing.T) {
			atBothSizes(t, func(sim *simulation, size int) {
				nodes, books := sim.form(size), sim.newLedger()
				books.takeAndSettle(nodes[0], 5)
				each(nodes, leave)
				each(nodes, (*node).awaitEnd)
				moved := sim.clones(nodes, true)
				each(moved, (*node).start)
				books.wantAboveAll(moved[0])
				sim.awaitCaughtUp(recoveryBound, moved)
				each(moved, func(n *node) { n.config.Peers = nil })
				time.Sleep(recoveryBound)
				each(moved, (*node).restart)
				books.wantAboveAll(moved[0])
				sim.wantNoFalseAlarm()
			})
		})
	}
}

func TestPowerLossOnAllNodesIsNoAlarm(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes, books, random := sim.form(size, snapshotOften), sim.newLedger(), sim.random(0)
		stop := books.keepAsking(nodes)
		for range 5 {
			time.Sleep(between(random, time.Second, startBound))
			var restores []func()
			for _, n := range nodes {
				restores = append(restores, n.cutPower())
			}
			for _, restore := range restores {
				time.Sleep(between(random, time.Millisecond, time.Second))
				restore()
			}
		}
		stop()
		books.wantAboveAll(nodes[0])
		books.wantNoRepeats()
		sim.wantNoFalseAlarm()
	})
}
