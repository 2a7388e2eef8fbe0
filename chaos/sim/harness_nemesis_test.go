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
	*world
	random *rand.Rand
	// clocks are those of the clients.
	clocks []*clock.Clock
	// held has, for each node, room for the one fault that may end its process.
	held map[*node]chan struct{}
	// wiped is set by the one fault of a run that may destroy a member's data. A
	// second could take the last copy of an entry.
	wiped bool

	messageFaults, otherFaults atomic.Int64
}

// A fault draws what it needs from the seed, and returns what to do. That runs beside
// other faults, and returns once this one is healed.
type fault func(h *nemesis, targets []*node, lasts time.Duration) func()

// faults lists a kind more than once to make it likelier.
var faults = []fault{
	crash, crash, powerCut, gracefulRestart, pause, stallDisk, slowDisk,
	partition, partition, skewClocks, transferLead, changeMember,
}

func newNemesis(w *world, random *rand.Rand, clocks []*clock.Clock) *nemesis {
	h := &nemesis{world: w, random: random, clocks: clocks, held: map[*node]chan struct{}{}}
	for _, n := range w.all() {
		h.held[n] = make(chan struct{}, 1)
	}
	return h
}

// run starts faults for the given time, and returns when all are healed.
func (h *nemesis) run(duration time.Duration) {
	stop := h.intercept(h.harmMessages())
	var running sync.WaitGroup
	for began := time.Now(); time.Since(began) < duration; time.Sleep(between(h.random, 50*time.Millisecond, 1500*time.Millisecond)) {
		size := len(h.held)
		targets := h.pick(anyOf(h.random, 1, 1, 1, 1, 1, size/2, size/2+1, size))
		running.Go(anyOf(h.random, faults...)(h, targets, between(h.random, 100*time.Millisecond, 3*time.Second)))
	}
	stop()
	running.Wait()
}

// pick returns some nodes, in half the cases with the leader first.
func (h *nemesis) pick(count int) []*node {
	nodes := h.all()
	h.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	if leader, _ := h.lastLeader(); h.random.IntN(2) == 0 {
		i := slices.Index(nodes, leader)
		nodes[0], nodes[i] = nodes[i], nodes[0]
	}
	return nodes[:count]
}

// harmMessages hits the rare messages of elections and snapshots far more often
// than routine ones. Each seed has a rate of its own.
func (h *nemesis) harmMessages() func(message) simnet.Fate {
	random := h.world.random(100)
	rate := anyOf(random, 0.003, 0.008, 0.02)
	return func(m message) (fate simnet.Fate) {
		chance := rate
		if !m.routine() || strings.HasSuffix(m.kind, snapshotKind) {
			chance *= 15
		}
		if random.Float64() >= chance {
			return fate
		}
		h.messageFaults.Add(1)
		switch roll := random.IntN(10); {
		case roll < 3:
			fate.Delay = between(random, time.Millisecond, anyOf(random, 100*time.Millisecond, 3*time.Second))
		// A silent connection idles its client for the rest of the run, so that is rarer.
		case roll < 6 || roll < 9 && (!isNode(m.from) || !isNode(m.to)):
			fate.Loss = simnet.Reset
		default:
			fate.Loss = anyOf(random, simnet.Silence, simnet.Silence, simnet.Truncation)
		}
		return fate
	}
}

// onEach returns the fault that does harm to each target, and undoes it in time.
func onEach(harm func(*node) (undo func())) fault {
	return func(h *nemesis, targets []*node, lasts time.Duration) func() {
		return func() {
			h.otherFaults.Add(1)
			var all sync.WaitGroup
			for _, n := range targets {
				all.Go(func() {
					h.held[n] <- struct{}{}
					defer func() { <-h.held[n] }()
					defer harm(n)()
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

func slowDisk(h *nemesis, targets []*node, lasts time.Duration) func() {
	by := between(h.random, 5*time.Millisecond, 700*time.Millisecond)
	return h.during(lasts, func() (undos []func()) {
		h.trace.add("slow the disks of %v by %v", names(targets), by)
		for _, n := range targets {
			undos = append(undos, n.disk.slowDown(by))
		}
		return undos
	})
}

// partition cuts the targets off from the other nodes, in one direction or both.
func partition(h *nemesis, targets []*node, lasts time.Duration) func() {
	inside := names(targets[:min(len(targets), len(h.held)-1)])
	way := anyOf(h.random, "both ways", "both ways", "outbound", "inbound")
	return h.during(lasts, func() []func() {
		h.trace.add("cut off %v, %s", inside, way)
		return []func(){h.network.Cut(func(from, to string) bool {
			leaves, enters := slices.Contains(inside, from), slices.Contains(inside, to)
			return isNode(from) && isNode(to) && leaves != enters && (leaves && way != "inbound" || enters && way != "outbound")
		})}
	})
}

func skewClocks(h *nemesis, targets []*node, lasts time.Duration) func() {
	size := time.Duration(h.random.IntN(41)-20) * anyOf(h.random, time.Millisecond, time.Second, time.Hour, 365*24*time.Hour)
	skew := anyOf(h.random, clock.Skew{Offset: size}, clock.Skew{Strobe: size, Period: 20 * time.Millisecond}, clock.Skew{Drift: anyOf(h.random, -2.0, -1, 100)})
	clocks := slices.DeleteFunc(slices.Clone(h.clocks), func(*clock.Clock) bool { return h.random.IntN(2) == 0 })
	for _, n := range targets {
		clocks = append(clocks, &n.clock)
	}
	return h.during(lasts, func() (undos []func()) {
		h.trace.add("skew the clocks of %v and some clients by %v, strobing %v, drifting %v", names(targets), skew.Offset, skew.Strobe, skew.Drift)
		for _, c := range clocks {
			c.Set(skew)
			undos = append(undos, func() { c.Set(clock.Skew{}) })
		}
		return undos
	})
}

// during is for faults that may overlap with any other on one node.
func (h *nemesis) during(lasts time.Duration, begin func() (undos []func())) func() {
	return func() {
		h.otherFaults.Add(1)
		began, undos := time.Since(h.trace.began), begin()
		time.Sleep(lasts)
		h.trace.add("heal the fault of %.4fs", began.Seconds())
		for _, undo := range undos {
			undo()
		}
	}
}

func transferLead(h *nemesis, targets []*node, lasts time.Duration) func() {
	return func() {
		h.otherFaults.Add(1)
		h.trace.add("the operator runs transfer-leader %s", targets[0].name)
		ctx, cancel := context.WithTimeout(h.Context(), lasts)
		defer cancel()
		_, _ = operate.TransferLeader(ctx, h.config(operator, h.all()...), targets[0].name) // other faults may prevent it
	}
}

// changeMember wipes a node, before or after its member is removed, and makes it a member again.
func changeMember(h *nemesis, targets []*node, lasts time.Duration) func() {
	n, removeFirst := targets[0], h.random.IntN(2) == 0
	if h.wiped {
		return transferLead(h, targets, lasts)
	}
	h.wiped = true
	insist := func(what string, command func(context.Context, client.Config) error) {
		if err := h.tryUntil(patience, what+" "+n.name, h.except(n), command); err != nil {
			h.Error(err)
		}
	}
	return func() {
		if removeFirst {
			insist("member remove", remove(n))
		}
		onEach(func(n *node) func() { n.wipe(); return n.start })(h, targets[:1], lasts)()
		if removeFirst {
			insist("member add", add(n))
		} else {
			insist("member replace", replace(n, n))
		}
	}
}

func anyOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
