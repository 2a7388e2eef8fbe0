package sim

import (
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/internal/must"
)

func TestOneMemberThatReachesTheArchiveHaltsAClusterThatWasPutBack(t *testing.T) {
	withStoreAway(t, func(sim *simulation, fault storelink.Fault) {
		nodes, books := sim.formWithArchive(), sim.newLedger()
		old := copyDisks(nodes)
		books.take(nodes[0], 5)
		sim.awaitRecords(nodes)
		each(nodes, func(n *node) { n.putBack(old[n]) })
		// The member that reaches the archive comes too late to be elected.
		sim.breakStore(nodes[:2], fault)
		each(nodes[:2], (*node).start)
		books.wantNothing(nodes[:2], startWait+archiveWait/2)
		nodes[2].start()
		books.wantNothing(nodes, startWait+timedElection+archiveWait)
		sim.wantText(sim.awaitHalt(0, nodes), "archive")
	})
}

func TestAReplacedClusterHaltsAlthoughItsLeaderIsCutOffFromTheArchive(t *testing.T) {
	withStoreAway(t, func(sim *simulation, fault storelink.Fault) {
		nodes := sim.formWithArchive()

		sim.breakStore([]*node{sim.leader()}, fault)
		sim.operate("archive restore", sim.start(3), restoreArchive)
		sim.wantText(sim.awaitHalt(3*interval, nodes), "replaces this one")
	})
}

func TestARestoreOutlastsItsTimeoutWhileTheNodeIsReading(t *testing.T) {
	simulate(t, func(sim *simulation) {
		const records, delay, timeout = 60, 200 * time.Millisecond, 8 * time.Second
		nodes := sim.formWithArchive()
		time.Sleep(records * interval)
		each(nodes, (*node).kill)
		fresh := sim.start(3)
		sim.breakStore(fresh, storelink.Fault{Delay: delay})
		cfg := sim.config(operator, fresh...)
		cfg.Timeout = timeout
		must.Succeed(sim, restoreArchive(sim.Context(), cfg))
	})
}
