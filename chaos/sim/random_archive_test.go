package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/chaos/internal/workload"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
)

// faultsWithStore adds faults of the store to the ordinary ones.
var faultsWithStore = append(slices.Clone(faults), faultyStore, faultyStore, faultyStore, faultyStore, faultyStore)

// archiveRun is one seed's cluster with an archive, under load. Its ceilings last so short a
// time that the load reaches them whenever a few records are late.
type archiveRun struct {
	*loadRun
	*nemesis
	archive workload.Archive
}

// startArchiveRun gives every fourth seed five nodes, and the others three.
func startArchiveRun(sim *simulation, recovers bool) archiveRun {
	random := sim.random(0)
	size := 3
	if sim.seed%4 == 0 {
		size = 5
	}
	sim.calendar.SkipToYearEnd()
	nodes := sim.start(size, randomSettings(random))
	sim.init(nodes)
	r := archiveRun{archive: workload.Archive{MaxRange: anyOf[int64](random, 300, 1000, 3000), Headroom: between(random, time.Second, 3*time.Second)}}
	sim.enableArchive(nodes, r.archive.Headroom, between(random, 100*time.Millisecond, 600*time.Millisecond))
	r.loadRun = sim.startLoad(nodes, workload.Config{Archive: &r.archive, Drill: recovers})
	r.nemesis = newNemesis(sim, nodes, random, r.load.Clocks())
	r.kinds = faultsWithStore
	return r
}

// TestRandomArchiveFaults has the faults of TestSeeds, faults of the store, and one member
// that is put back. None of that may halt the cluster, and it must catch up with its archive.
func TestRandomArchiveFaults(t *testing.T) {
	runSeeds(t, fewerSeeds, func(sim *simulation, sum *totals) {
		r := startArchiveRun(sim, false)
		r.run(between(r.random, 2*time.Second, 5*time.Second))
		rewound := r.putBackOne()
		r.run(between(r.random, time.Second, 3*time.Second))
		r.Duration = r.now()

		sim.awaitReady(r.members)
		sim.awaitRecords(r.members)
		_, result := r.finish(r.members)
		for _, n := range r.members {
			for _, line := range falseAlarm.FindAllString(n.logged(), -1) {
				// Other members quote the rewound one, in their warnings and in the audit log.
				if !strings.Contains(line, "disk was put back") || n != rewound && strings.Contains(line, "this member's disk") {
					sim.Errorf("a false alarm on %s: %s", n.name, line)
				}
			}
		}
		sum.add(result, r.nemesis)
	})
}

// putBackOne puts back one member, with only the store at fault meanwhile: a second fault
// on the members could hide the evidence, and the cluster would be right to halt.
func (r archiveRun) putBackOne() *node {
	r.awaitReady(r.members)
	n := r.pick(1)[0]
	old := n.copyDisk()
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(faultyStore(r.nemesis, r.members, between(r.random, time.Millisecond, 3*time.Second)))
	time.Sleep(evidenceDelay + between(r.random, 100*time.Millisecond, 500*time.Millisecond))
	n.putBack(old)
	n.start()
	r.awaitReady(r.members)
	return n
}

// moveOnInArchive creates the late sequences, waits until the archive holds all that has been
// answered so far, and begins the history's record of a takeover.
func (r archiveRun) moveOnInArchive() *history.Takeover {
	r.operate("sequence create", nil, func(ctx context.Context, _ client.Config) error { return r.load.CreateLate(ctx) })
	r.Takeover = &history.Takeover{Recorded: r.now()}
	r.awaitRecords(r.members)
	return r.Takeover
}

// goOnFromTheBooks ends the holds on the members of nem, lets them serve under its faults, and
// checks the history.
func (r archiveRun) goOnFromTheBooks(nem *nemesis, seen *sightings) check.Result {
	r.Takeover.Books = r.now()
	r.operate("sequence advance", nil, func(ctx context.Context, _ client.Config) error { return r.load.ReleaseHolds(ctx) })
	r.Takeover.Released = r.now()
	nem.run(time.Millisecond)
	time.Sleep(500 * time.Millisecond)
	r.Duration = r.now()
	h, result := r.finish(nem.members)
	seen.add(check.Sight(h))
	return result
}

// sightings counts the seeds that have shown each thing. With faults, no one seed need show all.
type sightings struct{ seeds, bothSites, held, wentOn atomic.Int64 }

func (s *sightings) add(seen check.Sightings) {
	s.seeds.Add(1)
	countIf(&s.bothSites, len(seen.Old) > 0 && len(seen.Beside) > 0)
	countIf(&s.held, seen.Held > 0)
	countIf(&s.wentOn, len(seen.After) > len(check.Sources))
}

// expectSightings fails the test in the end unless a third of the seeds have shown each thing.
func expectSightings(t *testing.T, twoSites bool) *sightings {
	s := new(sightings)
	t.Cleanup(func() {
		seeds, bothSites, held, wentOn := s.seeds.Load(), s.bothSites.Load(), s.held.Load(), s.wentOn.Load()
		t.Logf("of %d seeds: %d had two sites issuing at once, %d met the hold, %d went on with every kind", seeds, bothSites, held, wentOn)
		if seeds >= 15 && (3*min(held, wentOn) < seeds || twoSites && 3*bothSites < seeds) {
			t.Error("the seeds showed too little for a pass to mean anything")
		}
	})
	return s
}

// TestRandomArchiveStandby restores a second site while the first is alive, with load and
// faults on both. In three seeds of four the old site is cut off from the archive until the end.
// In the others it goes on writing records, in a race with the restore.
func TestRandomArchiveStandby(t *testing.T) {
	seen := expectSightings(t, true)
	runSeeds(t, fewerSeeds, func(sim *simulation, sum *totals) {
		r := startArchiveRun(sim, true)
		old := r.members
		r.run(between(r.random, time.Millisecond, time.Second))
		takeover := r.moveOnInArchive()
		time.Sleep(between(r.random, time.Millisecond, time.Second))

		standby := newNemesis(sim, sim.start(3, randomSettings(r.random)), sim.random(200), nil)
		standby.kinds = faultsWithStore
		// A site that has halted, or is not yet restored, cannot change its members.
		r.wiped, standby.wiped = true, true
		takeover.Replaced, takeover.Lost, takeover.Began = names(old), r.now(), r.now()
		reconnect := func() {}
		if r.random.IntN(4) > 0 {
			reconnect = sim.breakStore(old, anyOf(r.random, storelink.Fault{Down: true}, storelink.Fault{Hung: true}))
		}
		// Faults would often outlast the old site's headroom, so only some restores have them.
		calm := func() {}
		if r.random.IntN(2) == 0 {
			calm = inBackground(r.random, time.Second, r.nemesis, standby)
		}
		sim.Cleanup(calm)
		sim.operate("archive restore", standby.members, restoreArchive)
		takeover.Serving = r.now()
		load, err := r.load.AddStandby(context.Background(), sim.roaming(standby.members), nil)
		must.Succeed(sim, err)
		sim.Cleanup(load.Close)
		calm()
		standby.clocks = load.Clocks()
		calm = inBackground(r.random, 2*time.Second, r.nemesis, standby)
		overlap := r.archive.Headroom + 2*time.Second
		if sim.seed%10 == 5 {
			overlap += r.archive.Cover() // The old site's workers pass to the standby.
		}
		time.Sleep(takeover.Serving + overlap - r.now())
		calm()

		takeover.Reachable = r.now()
		reconnect()
		sim.wantText(sim.awaitHalt(recoveryBound, old), "archive")
		takeover.Halted = r.now()
		time.Sleep(500 * time.Millisecond)
		r.load.Abandon()
		each(old, (*node).kill)

		r.load, standby.wiped = load, false
		sum.add(r.goOnFromTheBooks(standby, seen), r.nemesis, standby)
		for _, n := range standby.members {
			if line := falseAlarm.FindString(n.logged()); line != "" {
				sim.Errorf("a false alarm on %s: %s", n.name, line)
			}
		}
	})
}

// inBackground lets each nemesis start faults for a random time up to longest. wait returns
// when all are healed.
func inBackground(random *rand.Rand, longest time.Duration, nemeses ...*nemesis) (wait func()) {
	var running sync.WaitGroup
	duration := between(random, time.Millisecond, longest)
	for _, nem := range nemeses {
		running.Go(func() { nem.run(duration) })
	}
	return running.Wait
}

// TestRandomArchiveAdoption puts back every disk to one moment, so that only the archive knows
// better. The cluster must halt before it issues anything, and is then adopted.
func TestRandomArchiveAdoption(t *testing.T) {
	seen := expectSightings(t, false)
	runSeeds(t, fewerSeeds, func(sim *simulation, sum *totals) {
		r := startArchiveRun(sim, true)
		time.Sleep(between(r.random, time.Millisecond, time.Second))
		images := copyDisks(r.members)
		takeover := r.moveOnInArchive()
		r.run(between(r.random, time.Millisecond, 2*time.Second))

		r.load.ExpectHold()
		for _, n := range r.members {
			n.putBack(images[n])
		}
		takeover.Lost, takeover.Reachable = r.now(), r.now()
		// The store may be slow, but a cluster that cannot reach it at all is promised nothing.
		speedUp := sim.breakStore(r.members, storelink.Fault{Delay: between(r.random, time.Millisecond, 300*time.Millisecond)})
		for _, n := range r.pick(len(r.members)) {
			time.Sleep(between(r.random, time.Millisecond, 100*time.Millisecond))
			n.start()
		}
		r.kinds, r.wiped = faults, true
		r.run(between(r.random, time.Millisecond, time.Second))
		sim.wantText(sim.awaitHalt(recoveryBound, r.members), "archive")
		takeover.Halted = r.now()
		speedUp()

		r.kinds, takeover.Began = faultsWithStore, r.now()
		calm := inBackground(r.random, time.Second, r.nemesis)
		ctx, cancel := context.WithTimeout(sim.Context(), recoveryBound)
		defer cancel()
		if err := adopt(ctx, sim.config(operator, r.members...)); err != nil {
			sim.trace.add("archive adopt failed: %v", err)
		}
		calm()
		sim.finishAdoption(r.members)
		takeover.Serving = r.now()
		// No answer from before the disks were put back is under way after this.
		time.Sleep(max(500*time.Millisecond, takeover.Lost+3*time.Second-r.now()))

		sum.add(r.goOnFromTheBooks(r.nemesis, seen), r.nemesis)
	})
}
