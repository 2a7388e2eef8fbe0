package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/simnet"
)

// nemesis causes the random faults of one seed.
type nemesis struct {
	*simulation
	random *rand.Rand
	// members are the nodes of one cluster, and kinds the faults that may hit them.
	members []*node
	kinds   []fault
	// clocks are those of the clients.
	clocks []*clock.Clock
	// nodeLocks lets only one fault at a time stop, pause or freeze a node. They are
	// channels because virtual time stands still while a goroutine waits for a mutex.
	nodeLocks map[*node]chan struct{}
	// wiped is set by the one fault of a run that may destroy a member's data. A
	// second could take the last copy of an entry.
	wiped bool

	messageFaults, otherFaults atomic.Int64
}

// A fault makes its random choices at once, in the nemesis's goroutine, so that they
// follow from the seed. It returns a function that runs beside other faults, causes
// this one, and returns once it is healed.
type fault func(nem *nemesis, targets []*node, lasts time.Duration) func()

// faults lists a kind more than once to make it likelier.
var faults = []fault{
	crash, crash, powerCut, powerCutMidWrite, gracefulRestart, pause, stallDisk, slowDisk,
	partition, partition, skewClocks, jumpDate, transferLead, changeMember,
}

func newNemesis(sim *simulation, members []*node, random *rand.Rand, clocks []*clock.Clock) *nemesis {
	nem := &nemesis{simulation: sim, random: random, members: members, kinds: faults, clocks: clocks, nodeLocks: map[*node]chan struct{}{}}
	for _, n := range members {
		nem.nodeLocks[n] = make(chan struct{}, 1)
	}
	return nem
}

// run starts faults for the given time, and returns when all are healed.
func (nem *nemesis) run(duration time.Duration) {
	stop := nem.intercept(nem.randomMessageFates())
	var running sync.WaitGroup
	for began := time.Now(); time.Since(began) < duration; time.Sleep(between(nem.random, 50*time.Millisecond, 1500*time.Millisecond)) {
		size := len(nem.members)
		targets := nem.pick(anyOf(nem.random, 1, 1, 1, 1, 1, size/2, size/2+1, size))
		running.Go(anyOf(nem.random, nem.kinds...)(nem, targets, between(nem.random, 100*time.Millisecond, 3*time.Second)))
	}
	stop()
	running.Wait()
}

// lastElected returns the member that was elected last, and its term. The highest term would
// not do, since another cluster may run beside this one, and disks may be put back.
func (nem *nemesis) lastElected() (leader *node, term uint64) {
	var latest time.Time
	for _, n := range nem.members {
		if at, itsTerm := n.lastElected(); !at.Before(latest) {
			latest, leader, term = at, n, itsTerm
		}
	}
	return leader, term
}

// pick returns some nodes, in half the cases with the leader first.
func (nem *nemesis) pick(count int) []*node {
	nodes := slices.Clone(nem.members)
	nem.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	if leader, _ := nem.lastElected(); nem.random.IntN(2) == 0 {
		i := slices.Index(nodes, leader)
		nodes[0], nodes[i] = nodes[i], nodes[0]
	}
	return nodes[:count]
}

// randomMessageFates returns an interceptor that loses or delays random messages, at a
// rate that depends on the seed. It hits the rare messages of elections and snapshots
// far more often than routine ones.
func (nem *nemesis) randomMessageFates() func(message) simnet.Fate {
	random := nem.simulation.random(100)
	rate := anyOf(random, 0.003, 0.008, 0.02)
	return func(m message) (fate simnet.Fate) {
		chance := rate
		if !m.routine() || strings.HasSuffix(m.kind, snapshotKind) {
			chance *= 15
		}
		if random.Float64() >= chance {
			return fate
		}
		nem.messageFaults.Add(1)
		switch roll := random.IntN(10); {
		case roll < 3:
			fate.Delay = between(random, time.Millisecond, anyOf(random, 100*time.Millisecond, 3*time.Second))
		// A client's connection is mostly reset instead of silenced, since silence
		// would leave the client idle for the rest of the run.
		case roll < 6 || roll < 9 && (!isNode(m.from) || !isNode(m.to)):
			fate.Loss = simnet.Reset
		default:
			fate.Loss = anyOf(random, simnet.Silence, simnet.Silence, simnet.Truncation)
		}
		return fate
	}
}

// onEach returns a fault that calls inject on each target under the node's lock, and
// undoes it when the fault's time is up.
func onEach(inject func(*node) (undo func())) fault {
	return func(nem *nemesis, targets []*node, lasts time.Duration) func() {
		return func() {
			nem.otherFaults.Add(1)
			var all sync.WaitGroup
			for _, n := range targets {
				all.Go(func() {
					nem.nodeLocks[n] <- struct{}{}
					defer func() { <-nem.nodeLocks[n] }()
					defer inject(n)()
					time.Sleep(lasts)
				})
			}
			all.Wait()
		}
	}
}

var (
	crash           = onEach(crashed)
	gracefulRestart = onEach(func(n *node) func() { n.stop(); return n.start })
	powerCut        = onEach((*node).cutPower)
	pause           = onEach((*node).pause)
	stallDisk       = onEach((*node).freeze)
)

func crashed(n *node) (restart func()) {
	n.kill()
	return n.start
}

// powerCutMidWrite cuts the power some time into a write, which is lost. On a leader that is
// often an entry which its followers have stored meanwhile.
func powerCutMidWrite(nem *nemesis, targets []*node, lasts time.Duration) func() {
	after := between(nem.random, 10*time.Millisecond, time.Second)
	return onEach(func(n *node) func() {
		nem.trace.add("lose the next write of %s", n.name)
		n.lastProcess().mount.loseNextWrite()
		time.Sleep(after)
		return n.cutPower()
	})(nem, targets, lasts)
}

func slowDisk(nem *nemesis, targets []*node, lasts time.Duration) func() {
	by := between(nem.random, 5*time.Millisecond, 700*time.Millisecond)
	return nem.during(lasts, func() (undos []func()) {
		nem.trace.add("slow the disks of %v by %v", names(targets), by)
		for _, n := range targets {
			undos = append(undos, n.disk.slowDown(by))
		}
		return undos
	})
}

// partition cuts the targets off from the other nodes, in one direction or both.
func partition(nem *nemesis, targets []*node, lasts time.Duration) func() {
	inside := names(targets[:min(len(targets), len(nem.members)-1)])
	way := anyOf(nem.random, "both ways", "both ways", "outbound", "inbound")
	return nem.during(lasts, func() []func() {
		nem.trace.add("cut off %v, %s", inside, way)
		return []func(){nem.network.Cut(func(from, to string) bool {
			leaves, enters := slices.Contains(inside, from), slices.Contains(inside, to)
			return isNode(from) && isNode(to) && leaves != enters && (leaves && way != "inbound" || enters && way != "outbound")
		})}
	})
}

func skewClocks(nem *nemesis, targets []*node, lasts time.Duration) func() {
	size := time.Duration(nem.random.IntN(41)-20) * anyOf(nem.random, time.Millisecond, time.Second, time.Hour, 365*24*time.Hour)
	skew := anyOf(nem.random, clock.Skew{Offset: size}, clock.Skew{Strobe: size, Period: 20 * time.Millisecond}, clock.Skew{Drift: anyOf(nem.random, -2.0, -1, 100)})
	return nem.skew(targets, skew, lasts)
}

// jumpDate moves the clocks of a majority, and so cluster time, by days or years.
func jumpDate(nem *nemesis, _ []*node, lasts time.Duration) func() {
	by := anyOf[time.Duration](nem.random, -2, -1, 1, 2, 3) * anyOf(nem.random, clock.Day, 365*clock.Day)
	return nem.skew(nem.pick(len(nem.members)/2+1), clock.Skew{Offset: by}, lasts)
}

// skew sets the clocks of the targets, and of about half the clients.
func (nem *nemesis) skew(targets []*node, skew clock.Skew, lasts time.Duration) func() {
	clocks := slices.DeleteFunc(slices.Clone(nem.clocks), func(*clock.Clock) bool { return nem.random.IntN(2) == 0 })
	for _, n := range targets {
		clocks = append(clocks, &n.clock)
	}
	return nem.during(lasts, func() (undos []func()) {
		nem.trace.add("skew the clocks of %v and some clients by %v, strobing %v, drifting %v", names(targets), skew.Offset, skew.Strobe, skew.Drift)
		for _, c := range clocks {
			c.Set(skew)
			undos = append(undos, func() { c.Set(clock.Skew{}) })
		}
		return undos
	})
}

// during returns the body of a fault that takes no node's lock, and so may overlap with
// any other. It calls begin, waits, and calls the functions that begin returned.
func (nem *nemesis) during(lasts time.Duration, begin func() (undos []func())) func() {
	return func() {
		nem.otherFaults.Add(1)
		began, undos := time.Since(nem.trace.began), begin()
		time.Sleep(lasts)
		nem.trace.add("heal the fault of %.4fs", began.Seconds())
		for _, undo := range undos {
			undo()
		}
	}
}

func transferLead(nem *nemesis, targets []*node, lasts time.Duration) func() {
	return func() {
		nem.otherFaults.Add(1)
		nem.trace.add("the operator runs transfer-leader %s", targets[0].name)
		ctx, cancel := context.WithTimeout(nem.Context(), lasts)
		defer cancel()
		_, _ = operate.TransferLeader(ctx, nem.config(operator, nem.members...), targets[0].name) // other faults may prevent it
	}
}

// changeMember wipes a node, before or after its member is removed, and makes it a member again.
func changeMember(nem *nemesis, targets []*node, lasts time.Duration) func() {
	n, removeFirst := targets[0], nem.random.IntN(2) == 0
	if nem.wiped {
		return transferLead(nem, targets, lasts)
	}
	nem.wiped = true
	others := slices.DeleteFunc(slices.Clone(nem.members), func(member *node) bool { return member == n })
	runCommand := func(what string, command func(context.Context, client.Config) error) {
		if err := nem.tryOperate(what+" "+n.name, others, command); err != nil {
			nem.Error(err)
		}
	}
	return func() {
		if removeFirst {
			runCommand("member remove", remove(n))
		}
		onEach(func(n *node) func() { n.wipe(); return n.start })(nem, targets[:1], lasts)()
		if removeFirst {
			runCommand("member add", add(n))
		} else {
			runCommand("member replace", replace(n, n))
		}
	}
}

func anyOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
