package sim

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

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

// start starts size empty nodes, after letting each of adjust change their settings.
func (w *world) start(size int, adjust ...func(*node)) []*node {
	nodes := make([]*node, size)
	for i := range nodes {
		nodes[i] = w.newNode()
		for _, change := range adjust {
			change(nodes[i])
		}
		nodes[i].start()
	}
	return nodes
}

// form starts a cluster, which n1 leads, with a sequence named after each mode.
func (w *world) form(size int, adjust ...func(*node)) []*node {
	w.Helper()
	nodes := w.start(size, adjust...)
	w.init(nodes)
	w.createCounters(nodes)
	return nodes
}

func (w *world) init(nodes []*node) {
	w.Helper()
	w.operate("init", nodes, func(ctx context.Context, cfg client.Config) error {
		_, err := operate.Init(ctx, cfg)
		return err
	})
}

func (w *world) createCounters(nodes []*node) {
	w.Helper()
	c := w.client(observer, nodes...)
	for _, mode := range modes {
		def := ids.DefineCounter(mode.String())
		def.Mode = mode
		w.must(c.Ensure(w.Context(), def))
	}
}

// operate runs an operator's command, and runs it again if it fails, as its message says to.
func (w *world) operate(what string, nodes []*node, command func(context.Context, client.Config) error) {
	w.Helper()
	w.must(w.tryUntil(patience, what, nodes, command))
}

func (w *world) tryUntil(limit time.Duration, what string, nodes []*node, command func(context.Context, client.Config) error) error {
	const timeout = 10 * time.Second
	w.trace.add("the operator runs %s", what)
	return poll(limit, what, func() error {
		ctx, cancel := context.WithTimeout(w.Context(), timeout)
		defer cancel()
		err := command(ctx, w.config(operator, nodes...))
		if err != nil {
			w.trace.add("%s failed: %v", what, err)
		}
		return err
	})
}

func (w *world) transferTo(n *node) {
	w.Helper()
	w.operate("transfer-leader "+n.name, w.running(), func(ctx context.Context, cfg client.Config) error {
		_, err := operate.TransferLeader(ctx, cfg, n.name)
		return err
	})
}

// config returns the settings of an unbuffered client on host that calls only the given nodes.
func (w *world) config(host string, nodes ...*node) client.Config {
	cfg := client.Config{Dial: w.network.Start(host).Dial, Unbuffered: true, PinEndpoints: true, Timeout: patience}
	for _, n := range nodes {
		cfg.Endpoints = append(cfg.Endpoints, n.endpoint())
	}
	return cfg
}

func (w *world) client(host string, nodes ...*node) *client.Client {
	w.Helper()
	c, err := client.New(w.config(host, nodes...))
	w.must(err)
	w.Cleanup(func() { c.Close() })
	return c
}

// next takes one ID with a new client of the running nodes.
func (w *world) next(sequence string) int64 {
	w.Helper()
	id, err := w.client(application, w.running()...).Sequence(sequence).Next(w.Context())
	w.must(err)
	return id
}

func (w *world) wantNext(sequence string, want int64) {
	w.Helper()
	if id := w.next(sequence); id != want {
		w.Fatalf("%s gave %d, want %d", sequence, id, want)
	}
}

// commit makes the cluster commit count entries, each for one gapless ID, and returns the last ID.
func (w *world) commit(count int) (id int64) {
	w.Helper()
	s := w.client(observer, w.running()...).Sequence("gapless")
	for range count {
		var err error
		id, err = s.Next(w.Context())
		w.must(err)
	}
	return id
}

func (w *world) all() []*node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.nodes)
}

func (w *world) running() []*node {
	return slices.DeleteFunc(w.all(), func(n *node) bool { return !n.isRunning() })
}

func (w *world) except(nodes ...*node) []*node {
	return slices.DeleteFunc(w.all(), func(n *node) bool { return slices.Contains(nodes, n) })
}

func (w *world) noteLeader(name string, term uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if term >= w.term {
		w.leading, w.term = name, term
	}
}

// lastLeader returns the latest leader that any node has known, and its term.
func (w *world) lastLeader() (*node, uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == w.leading })], w.term
}

// leader waits until the latest leader serves.
func (w *world) leader() (n *node) {
	w.Helper()
	w.eventually(patience, "a leader", func() error {
		n, _ = w.lastLeader()
		status, err := n.status(false)
		if err == nil && (status.GetRole() != leaderRole || !status.GetReady()) {
			err = fmt.Errorf("%s led last, and says: %v", n.name, status)
		}
		return err
	})
	return n
}

// awaitCaughtUp waits until the nodes, which must be idle, are ready and hold the
// same state. It returns the digest of that state.
func (w *world) awaitCaughtUp(limit time.Duration, nodes []*node) (hash string) {
	w.Helper()
	w.eventually(limit, "the members to catch up", func() error {
		var first *idraftv1.MemberStatus
		for _, n := range nodes {
			status, err := n.status(true)
			if first == nil {
				first = status
			}
			switch {
			case err != nil:
				return err
			case !status.GetReady():
				return fmt.Errorf("%s is not ready: %s", n.name, status.GetProblem())
			case status.GetStateHash() != first.GetStateHash():
				return fmt.Errorf("%s at entry %d differs from %s at entry %d", n.name, status.GetAppliedIndex(), nodes[0].name, first.GetAppliedIndex())
			}
		}
		hash = first.GetStateHash()
		return nil
	})
	return hash
}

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

func each(nodes []*node, do func(*node)) {
	for _, n := range nodes {
		do(n)
	}
}
