package archive_test

// These tests explore every interleaving of the real protocol code, within small bounds.
//
// Cluster A enables the archive, and B and C are restored from it at any time, while the others
// go on running. Each runs Writer.Write again and again, and after each commit it issues all that
// the real FSM allows: values of a counter, and ticks of a Snowflake worker. Any other actor may
// come between two calls to the store or the log. In every world that can be reached:
//
//   - no value and no tick is issued by two clusters;
//   - a cluster halts only if another has taken over from it;
//   - a Write, or a restore that has created a takeover, fails only after a fault or a takeover.
//
// A crash needs no step of its own: it is an actor that takes no further step. So too a create
// that fails and never lands is one that has not landed yet.
//
// Three things are assumed. The store creates an object only if its name is free. An entry whose
// commit has failed lands before the cluster's next commit, or never, as in Raft. And a listing
// ends before the record that was the newest at its beginning is pruned, which minKeep and
// minNewest see to. Damaged records, closing records and disks that are put back are left out.
//
// explore_state_test.go runs the FSM and explore_process_test.go the protocol code, each once for
// each history. explore_world_test.go has the moves, and explore_search_test.go tries them all.

import (
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// scenario is the bounds of one exploration.
type scenario struct {
	name string
	// records says how many records each cluster stores, takeovers aside. All but the first
	// cluster are restored.
	records []int
	// faults is how many there may be in all. A fault is a change of leader, a commit or a create
	// with an unknown outcome, or a create that finds its own object.
	faults int
	// pruning follows each full record, and lets any record be full.
	pruning bool
	// slowListings has listings that are not atomic as the only faults, and endlessListings drops
	// the assumption about them.
	slowListings, endlessListings bool
	// unreduced tries the orders of steps that make no difference too; see [explorer.isLocal].
	unreduced bool
	// reaches lists what must happen in some world, or else the scenario would prove little.
	reaches []milestone
}

// highestNumber leaves room for all the records, and for one takeover more than there are
// restores. Without a bound, two restores could overtake each other a hundred times.
func (s *scenario) highestNumber() (number uint64) {
	for _, records := range s.records {
		number += uint64(records) + 1
	}
	return number
}

type milestone string

const (
	aRestoredClusterIssues     milestone = "a restored cluster issues"
	threeClustersIssue         milestone = "three clusters issue"
	aReplacedClusterHalts      milestone = "a replaced cluster halts"
	aDeposedLeaderCreates      milestone = "a deposed leader creates a record"
	aCreateLandsLate           milestone = "a create lands after it has failed"
	aFailedCommitLands         milestone = "a commit lands after it has failed"
	aRecordGetsAPrunedNumber   milestone = "a record is created under a pruned number"
	aTakeoverGetsAPrunedNumber milestone = "a takeover is created under a pruned number"
	aListingIsOfNoMoment       milestone = "a listing shows what the store held at no moment"
)

var (
	everyFault    = []milestone{aDeposedLeaderCreates, aCreateLandsLate, aFailedCommitLands}
	prunedNumbers = []milestone{aRecordGetsAPrunedNumber, aTakeoverGetsAPrunedNumber}
)

func TestEveryInterleaving(t *testing.T) {
	exploreEach(t, []scenario{
		{name: "two-restores", records: []int{2, 1, 1}, reaches: []milestone{threeClustersIssue}},
		{name: "two-restores-and-a-fault", records: []int{1, 1, 1}, faults: 1, reaches: append(everyFault, threeClustersIssue)},
		{name: "two-restores-and-pruning", records: []int{1, 1, 1}, pruning: true, reaches: append(prunedNumbers, threeClustersIssue)},
		{name: "pruning", records: []int{3, 1}, pruning: true, reaches: prunedNumbers},
		{name: "pruning-and-a-fault", records: []int{2, 1}, faults: 1, pruning: true, reaches: append(everyFault, aRecordGetsAPrunedNumber)},
		{name: "slow-listings", records: []int{2, 2}, faults: 2, pruning: true, slowListings: true, reaches: []milestone{aRecordGetsAPrunedNumber, aListingIsOfNoMoment}},
	})
}

func TestInterleavingsWithinWiderBounds(t *testing.T) {
	if os.Getenv("CI") != "true" {
		t.Skipf("this test takes half a minute: run CI=true go test ./internal/archive -run %s", t.Name())
	}
	skipUnderRaceDetector(t)
	exploreEach(t, []scenario{
		{name: "two-faults", records: []int{2, 1}, faults: 2, reaches: everyFault},
		{name: "two-restores-and-a-fault", records: []int{2, 1, 1}, faults: 1, reaches: append(everyFault, threeClustersIssue)},
		{name: "two-restores-and-pruning", records: []int{2, 1, 1}, pruning: true, reaches: append(prunedNumbers, threeClustersIssue)},
		{name: "pruning-and-a-fault", records: []int{3, 1}, faults: 1, pruning: true, reaches: slices.Concat(everyFault, prunedNumbers)},
		{name: "slow-listings", records: []int{4, 1}, faults: 2, pruning: true, slowListings: true, reaches: append(prunedNumbers, aListingIsOfNoMoment)},
	})
}

// skipUnderRaceDetector saves time, since an exploration runs in one goroutine.
func skipUnderRaceDetector(t *testing.T) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes this test ten times as slow, and has nothing to find in it")
	}
}

func exploreEach(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			x := newExplorer(t)
			t.Logf("%d worlds", x.exploreSafe(t, s).worlds)
			for _, m := range slices.Concat(s.reaches, []milestone{aRestoredClusterIssues, aReplacedClusterHalts}) {
				if !x.reached[m] {
					t.Errorf("there is no world in which %s", m)
				}
			}
		})
	}
}

// exploreSafe explores a scenario that must have no violation.
func (x *explorer) exploreSafe(t *testing.T, s scenario) findings {
	t.Helper()
	found := x.explore(s)
	if found.violation != "" {
		t.Fatalf("%s\n%s", found.violation, found.transcript)
	}
	return found
}

func TestLeavingOutEquivalentOrdersLosesNoEnding(t *testing.T) {
	skipUnderRaceDetector(t)
	x := newExplorer(t)
	for _, s := range []scenario{{records: []int{2, 1}, faults: 1}, {records: []int{2, 1}, pruning: true}} {
		reduced := x.exploreSafe(t, s)
		s.unreduced = true
		all := x.exploreSafe(t, s)
		if !maps.Equal(reduced.endings, all.endings) || len(all.endings) == 0 || reduced.worlds >= all.worlds {
			t.Errorf("%+v has %d endings in %d worlds, and reduced %d in %d", s, len(all.endings), all.worlds, len(reduced.endings), reduced.worlds)
		}
	}
}

// This is why pruning spares a day of records, whatever the settings say.
func TestListingThatOutlastsTheRetentionMisleadsARestore(t *testing.T) {
	skipUnderRaceDetector(t)
	found := newExplorer(t).explore(scenario{records: []int{4, 1}, faults: 1, pruning: true, slowListings: true, endlessListings: true})
	if !strings.HasPrefix(found.violation, "B's restore fails") || !strings.Contains(found.transcript, "B's restore lists from 3: []\n") {
		t.Errorf("got %q after\n%s", found.violation, found.transcript)
	}
}
