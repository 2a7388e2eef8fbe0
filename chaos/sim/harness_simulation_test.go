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

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Both settings only save time: together they halve that of a run.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	// Snapshots are really synced, which costs nothing in memory.
	if dir, err := os.MkdirTemp("/dev/shm", "idraft-sim-"); err == nil && os.Setenv("TMPDIR", dir) == nil {
		defer func() { _ = os.RemoveAll(dir) }()
	}
	m.Run()
}

var verbose = flag.Bool("messages", false, "trace every message, and Raft's own log")

const (
	// patience ends a wait that has no bound of its own.
	patience     = time.Minute
	pollInterval = 50 * time.Millisecond
	// maxTransfers is more snapshots than faults can make one member need in a run.
	maxTransfers = 100

	leaderRole = idraftv1.MemberRole_MEMBER_ROLE_LEADER

	// The hosts beside the nodes. No fault reaches the observer.
	application = "app"
	operator    = "operator"
	observer    = "observer"
)

var modes = []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless}

// world is one simulated network and all that runs on it.
type world struct {
	*testing.T
	seed    uint64
	network *simnet.Network
	trace   *trace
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
func simulate(t *testing.T, test func(*world)) {
	t.Parallel()
	simulateSeed(t, 1, test)
}

func simulateSeed(t *testing.T, seed uint64, test func(*world)) {
	defer func() {
		// Raft leaves some futures waiting for ever when it is shut down, which only
		// the end of a real process clears away.
		if cause := recover(); cause != nil && !strings.Contains(fmt.Sprint(cause), "main bubble goroutine has exited") {
			panic(cause)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, seed: seed, trace: newTrace(), transfers: map[string]int{}}
		w.network = simnet.New(seed, w.tap)
		t.Cleanup(func() {
			if t.Failed() || *verbose {
				t.Logf("the trace of seed %d:\n%s", seed, w.trace)
			}
			time.Sleep(patience) // lets the last timers end their goroutines
		})
		test(w)
	})
}

// atBothSizes runs test for three and for five nodes.
func atBothSizes(t *testing.T, test func(w *world, size int)) {
	t.Parallel()
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) { simulate(t, func(w *world) { test(w, size) }) })
	}
}

func (w *world) tap(address string) func(simnet.Message) simnet.Fate {
	read := newReader(address)
	return func(raw simnet.Message) (fate simnet.Fate) {
		if raw.From == observer || raw.To == observer {
			return fate
		}
		m := read(raw)
		if decide := w.fate.Load(); decide != nil {
			fate = (*decide)(m)
		}
		if m.kind == snapshotKind && !m.reply {
			switch count := w.countTransfer(m.to); {
			case count == maxTransfers:
				w.Errorf("%s has been sent %d snapshots", m.to, count)
			case count > maxTransfers:
				fate.Loss = simnet.Silence // spares the rest of the run a busy loop
			}
		}
		if fate != (simnet.Fate{}) {
			w.trace.add("%v: %s", m, describeFate(fate))
		} else if !m.routine() || *verbose {
			w.trace.add("%v", m)
		}
		return fate
	}
}

func (w *world) countTransfer(to string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.transfers[to]++
	return w.transfers[to]
}

// snapshotsSent returns how many snapshots the nodes have been sent.
func (w *world) snapshotsSent(nodes ...*node) (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range nodes {
		count += w.transfers[n.name]
	}
	return count
}

// intercept lets decide choose the fate of every message until stop is called.
func (w *world) intercept(decide func(message) simnet.Fate) (stop func()) {
	w.fate.Store(&decide)
	return func() { w.fate.Store(nil) }
}

// once gives fate to the first message that matches, and reports whether one has.
func (w *world) once(fate simnet.Fate, matches func(message) bool) (hit *atomic.Bool) {
	hit = new(atomic.Bool)
	w.intercept(func(m message) simnet.Fate {
		if !hit.Load() && matches(m) {
			hit.Store(true)
			return fate
		}
		return simnet.Fate{}
	})
	return hit
}

// isolate cuts n off from the other nodes, and from no client.
func (w *world) isolate(n *node) (heal func()) {
	w.trace.add("isolate %s", n.name)
	return w.network.Cut(func(from, to string) bool { return isNode(from) && isNode(to) && (from == n.name) != (to == n.name) })
}

// random returns one of the seed's independent sources.
func (w *world) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(w.seed, stream)) }

// within fails the test if do takes longer than limit.
func (w *world) within(limit time.Duration, what string, do func()) {
	w.Helper()
	began := time.Now()
	do()
	if took := time.Since(began); took > limit {
		w.Fatalf("%s took %v, want at most %v", what, took, limit)
	}
}

func (w *world) eventually(limit time.Duration, what string, check func() error) {
	w.Helper()
	w.must(poll(limit, what, check))
}

func poll(limit time.Duration, what string, check func() error) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(pollInterval) {
		err := check()
		if err == nil {
			return nil
		}
		if !time.Now().Before(deadline) {
			return fmt.Errorf("gave up waiting %v for %s: %w", limit, what, err)
		}
	}
}

// holds makes a condition a check for eventually.
func holds(condition func() bool) func() error {
	return func() error {
		if !condition() {
			return errors.New("it has not happened")
		}
		return nil
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantError(err, kind error, parts ...string) {
	w.Helper()
	if !errors.Is(err, kind) {
		w.Fatalf("got error %v, want %v", err, kind)
	}
	w.wantText(err.Error(), parts...)
}

func (w *world) wantText(got string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			w.Errorf("%q is missing from: %s", part, got)
		}
	}
}

// maxTraceLines is how many of the latest lines are shown, unless all messages are.
const maxTraceLines = 500

// trace is what has happened in a world, in order.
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
