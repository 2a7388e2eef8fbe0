package sim

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// TestMain changes two settings that only save time. Together they halve that of a run.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	// Snapshots are really synced, which costs nothing on a file system in memory.
	if dir, err := os.MkdirTemp("/dev/shm", "idraft-sim-"); err == nil && os.Setenv("TMPDIR", dir) == nil {
		defer func() { _ = os.RemoveAll(dir) }()
	}
	m.Run()
}

var verbose = flag.Bool("messages", false, "trace every message, and Raft's own log")

const (
	// maxTransfers is more snapshots than faults can make one member need in a run. A
	// member that is sent so many is stuck in a loop.
	maxTransfers = 100

	leaderRole = idraftv1.MemberRole_MEMBER_ROLE_LEADER

	// The hosts other than the nodes. The observer is for a test's own checks, so its
	// messages are never intercepted.
	application = "app"
	operator    = "operator"
	observer    = "observer"
)

var modes = []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless}

// simulation is one simulated network and all that runs on it. It embeds the test, so
// that its methods can fail it.
type simulation struct {
	*testing.T
	seed    uint64
	network *simnet.Network
	trace   *trace
	// token is the secret that clients send, if a test has set one.
	token string
	// store holds the archive, whatever its URL.
	store *store.Memory
	// calendar is that of all nodes and clients. Days pass only under a load.
	calendar clock.Calendar
	// fate, unless nil, decides what becomes of each message.
	fate atomic.Pointer[func(message) simnet.Fate]

	mu    sync.Mutex
	nodes []*node
	// leading is the leader of the highest term that a node has logged.
	leading string
	term    uint64
	// transfers counts the snapshots sent to each node.
	transfers map[string]int
}

// simulate runs test in virtual time, in parallel with others.
func simulate(t *testing.T, test func(*simulation)) {
	t.Parallel()
	simulateSeed(t, 1, test)
}

func simulateSeed(t *testing.T, seed uint64, test func(*simulation)) {
	defer func() {
		// Raft leaves some goroutines waiting on futures for ever when it shuts down. A
		// real process would exit, but synctest panics over them, so that one panic is
		// ignored.
		if cause := recover(); cause != nil && !strings.Contains(fmt.Sprint(cause), "main bubble goroutine has exited") {
			panic(cause)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		sim := &simulation{T: t, seed: seed, trace: newTrace(), store: store.NewMemory(time.Now), transfers: map[string]int{}}
		sim.network = simnet.New(seed, sim.tap)
		t.Cleanup(func() {
			if t.Failed() || *verbose {
				t.Logf("the trace of seed %d:\n%s", seed, sim.trace)
			}
			time.Sleep(must.Timeout) // This lets the last timers fire and their goroutines end.
		})
		test(sim)
	})
}

// atBothSizes runs test for three and for five nodes.
func atBothSizes(t *testing.T, test func(sim *simulation, size int)) {
	t.Parallel()
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) { simulate(t, func(sim *simulation) { test(sim, size) }) })
	}
}

// tap decodes each message of a new connection, asks the current interceptor for its
// fate, and adds it to the trace.
func (sim *simulation) tap(address string) func(simnet.Message) simnet.Fate {
	decode := newDecoder(address)
	return func(raw simnet.Message) (fate simnet.Fate) {
		if raw.From == observer || raw.To == observer {
			return fate
		}
		m := decode(raw)
		if decide := sim.fate.Load(); decide != nil {
			fate = (*decide)(m)
		}
		if m.kind == snapshotKind && !m.reply {
			switch count := sim.countTransfer(m.to); {
			case count == maxTransfers:
				sim.Errorf("%s has been sent %d snapshots", m.to, count)
			case count > maxTransfers:
				fate.Loss = simnet.Silence // This ends the loop, which would slow the rest of the run.
			}
		}
		if fate != (simnet.Fate{}) {
			sim.trace.add("%v: %s", m, describeFate(fate))
		} else if !m.routine() || *verbose {
			sim.trace.add("%v", m)
		}
		return fate
	}
}

func (sim *simulation) countTransfer(to string) int {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	sim.transfers[to]++
	return sim.transfers[to]
}

// snapshotsSent returns how many snapshots the nodes have been sent.
func (sim *simulation) snapshotsSent(nodes ...*node) (count int) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	for _, n := range nodes {
		count += sim.transfers[n.name]
	}
	return count
}

// intercept lets decide choose the fate of every message until stop is called.
func (sim *simulation) intercept(decide func(message) simnet.Fate) (stop func()) {
	sim.fate.Store(&decide)
	return func() { sim.fate.Store(nil) }
}

// interceptOnce gives fate to the first message that matches. hit is set once one has.
func (sim *simulation) interceptOnce(fate simnet.Fate, matches func(message) bool) (hit *atomic.Bool) {
	hit = new(atomic.Bool)
	sim.intercept(func(m message) simnet.Fate {
		if !hit.Load() && matches(m) {
			hit.Store(true)
			return fate
		}
		return simnet.Fate{}
	})
	return hit
}

// isolate cuts n off from the other nodes. Clients still reach it.
func (sim *simulation) isolate(n *node) (heal func()) {
	sim.trace.add("isolate %s", n.name)
	return sim.network.Cut(func(from, to string) bool { return isNode(from) && isNode(to) && (from == n.name) != (to == n.name) })
}

// random returns one of the independent streams of random numbers that the seed fixes.
func (sim *simulation) random(stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(sim.seed, stream))
}

// within fails the test if do takes longer than limit.
func (sim *simulation) within(limit time.Duration, what string, do func()) {
	sim.Helper()
	began := time.Now()
	do()
	if took := time.Since(began); took > limit {
		sim.Fatalf("%s took %v, want at most %v", what, took, limit)
	}
}

func (sim *simulation) wantError(err, kind error, parts ...string) {
	sim.Helper()
	if !errors.Is(err, kind) {
		sim.Fatalf("got error %v, want %v", err, kind)
	}
	sim.wantText(err.Error(), parts...)
}

func (sim *simulation) wantText(got string, parts ...string) {
	sim.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			sim.Errorf("%q is missing from: %s", part, got)
		}
	}
}

// maxTraceLines is how many of the latest lines are shown, unless all messages are.
const maxTraceLines = 500

// trace lists what has happened in a simulation, in order. A failed test prints it.
type trace struct {
	began time.Time

	mu    sync.Mutex
	lines []string
}

func newTrace() *trace { return &trace{began: time.Now()} }

func (t *trace) add(format string, args ...any) {
	line := fmt.Sprintf("%9.4fs  %s", time.Since(t.began).Seconds(), fmt.Sprintf(format, args...))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, line)
}

func (t *trace) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if cut := len(t.lines) - maxTraceLines; cut > 0 && !*verbose {
		return fmt.Sprintf("(%d earlier lines; -messages shows all)\n%s", cut, strings.Join(t.lines[cut:], "\n"))
	}
	return strings.Join(t.lines, "\n")
}
