package sim

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// TestRandomRewinds puts back random members, three times in a row, while callers that remember
// nothing ask every node, and messages are lost at random. In half the seeds the sequences have
// series, and the gapless one a ledger.
func TestRandomRewinds(t *testing.T) {
	t.Parallel()
	for i := range cmp.Or(*seedCount, fewSeeds) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulateSeed(t, seed, func(sim *simulation) {
				random := sim.random(0)
				nodes := sim.start(5-2*int(seed%2), func(n *node) { n.config.SnapshotEvery = 4 + random.Uint64N(200) })
				r := rewinder{nemesis: newNemesis(sim, nodes, random, nil), nodes: nodes, books: sim.newLedger()}
				sim.init(nodes)
				if seed%4 < 2 {
					sim.createCounters(nodes)
				} else {
					r.createSeries()
				}
				for range 3 {
					anyOf(random, r.minority, r.majorityBesideAWitness, r.majorityBehindAWitness, r.all, r.copies)()
					r.books.wantAboveAll(nodes[0])
					r.books.wantNoRepeats()
					sim.awaitCaughtUp(recoveryBound, nodes)
				}
			})
		})
	}
}

// rewinder has the faults of TestRandomRewinds. Each returns when the cluster should serve again.
type rewinder struct {
	*nemesis
	nodes []*node
	books *ledger
}

// createSeries is createCounters with two scopes that reset daily.
func (r rewinder) createSeries() {
	r.books.scopes = []string{"north", "south"}
	c := r.client(observer, r.nodes...)
	for _, mode := range modes {
		def := ids.DefineCounter(mode.String())
		def.Mode, def.Reset, def.Scoped, def.Ledger = mode, ids.Daily, true, mode == ids.Gapless
		must.Succeed(r, c.Ensure(r.Context(), def.WithDefaults()))
	}
}

// resume resumes the cluster, and ends the hold on gapless series. Only if history is lost, and
// so there is a skip, do they need their next numbers from the books.
func (r rewinder) resume(skip int64) {
	finishResume(r.simulation, r.nodes, skip)
	if r.books.scopes[0] == "" {
		return
	}
	admin, name := r.nodes[0].admin(), ids.Gapless.String()
	for _, scope := range r.books.scopes {
		b := book{ids.Gapless, scope}
		_, err := r.books.tryBook(r.nodes[0], b, must.Timeout)
		if r.wantError(err, ids.ErrConflict, "held"); skip > 0 {
			_, err = admin.AdvanceSequence(r.Context(), &idraftv1.AdvanceSequenceRequest{
				Name: name, To: r.books.highest(b) + 1, Series: &idraftv1.SeriesChoice{Scope: scope},
			})
			must.Succeed(r, err)
		}
	}
	_, err := admin.ReleaseSequence(r.Context(), &idraftv1.ReleaseSequenceRequest{Name: name})
	must.Succeed(r, err)
}

// split returns count random members, and the others.
func (r rewinder) split(count int) (some, others []*node) {
	nodes := slices.Clone(r.nodes)
	r.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes[:count], nodes[count:]
}

// age copies the disks of the nodes, and then lets the cluster move on.
func (r rewinder) age(nodes []*node) map[*node]image {
	r.awaitCaughtUp(recoveryBound, r.nodes)
	old := copyDisks(nodes)
	if r.random.IntN(2) == 0 {
		r.transferTo(anyOf(r.random, r.nodes...))
	}
	r.books.takeAndSettle(r.nodes[0], 1+r.random.IntN(20))
	return old
}

// putBack puts back all the disks, and then starts their nodes at random moments.
func (r rewinder) putBack(old map[*node]image) {
	nodes := slices.DeleteFunc(slices.Clone(r.nodes), func(n *node) bool { return old[n] == "" })
	for _, n := range nodes {
		n.putBack(old[n])
	}
	for _, n := range nodes {
		time.Sleep(between(r.random, time.Millisecond, 100*time.Millisecond))
		n.start()
	}
}

// underLoad runs fault, and then waits for startBound, beside callers and lost messages.
func (r rewinder) underLoad(fault func()) {
	defer r.books.keepAsking(r.nodes)()
	defer r.intercept(r.randomMessageFates())()
	fault()
	time.Sleep(startBound)
}

func (r rewinder) minority() {
	some, _ := r.split(1 + r.random.IntN(len(r.nodes)/2))
	old := r.age(some)
	r.underLoad(func() { r.putBack(old) })
}

// The witnesses have every entry, since nothing was in flight, and so no skip is needed.
func (r rewinder) majorityBesideAWitness() {
	some, _ := r.split(len(r.nodes)/2 + 1)
	old := r.age(some)
	r.underLoad(func() { r.putBack(old) })
	r.awaitHalt(recoveryBound, r.nodes)
	r.resume(0)
}

func (r rewinder) majorityBehindAWitness() {
	some, witnesses := r.split(len(r.nodes)/2 + 1)
	old := r.age(some)
	var returns []func()
	for _, n := range witnesses {
		returns = append(returns, anyOf(r.random, crashed, (*node).cutPower, (*node).pause, r.isolate)(n))
	}
	r.underLoad(func() { r.putBack(old) })
	r.books.take(some[0], 1)
	r.books.excuseRepeats() // there may be none, if the reply that would have been one was lost
	for _, back := range returns {
		back()
	}
	r.awaitHalt(recoveryBound, r.nodes)
	r.books.wantNothing(r.nodes, time.Second)
	r.resume(0)
}

// The copy of one member is newer than those of the others, and IDs were issued after it too.
func (r rewinder) all() {
	newest, others := r.split(1)
	old := r.age(others)
	old[newest[0]] = r.age(newest)[newest[0]]
	r.underLoad(func() { r.putBack(old) })
	r.awaitHalt(recoveryBound, r.nodes)
	r.resume(1_000_000)
}

func (r rewinder) copies() {
	some, _ := r.split(1 + r.random.IntN(len(r.nodes)))
	clones := r.clones(some, r.random.IntN(2) == 0)
	stop := r.books.keepAsking(slices.Concat(r.nodes, clones))
	each(clones, (*node).wantTurnedAway)
	leader := r.leader()
	leader.kill()
	time.Sleep(time.Second)
	leader.start()
	stop()
}
