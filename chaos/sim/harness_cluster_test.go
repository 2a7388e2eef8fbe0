package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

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

func add(n *node) func(context.Context, client.Config) error {
	return func(ctx context.Context, cfg client.Config) error { return operate.AddMember(ctx, cfg, n.endpoint()) }
}

func replace(old, fresh *node) func(context.Context, client.Config) error {
	return func(ctx context.Context, cfg client.Config) error {
		return operate.ReplaceMember(ctx, cfg, old.name, fresh.endpoint())
	}
}

func remove(n *node) func(context.Context, client.Config) error {
	return func(ctx context.Context, cfg client.Config) error {
		if err := operate.RemoveMember(ctx, cfg, n.name); !errors.Is(err, ids.ErrNotFound) {
			return err
		}
		return nil // an earlier attempt has removed it
	}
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

func each(nodes []*node, do func(*node)) {
	for _, n := range nodes {
		do(n)
	}
}

func names(nodes []*node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.name)
	}
	slices.Sort(names)
	return names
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

const (
	oftenEvery = 16
	// snapshotWait is enough for a snapshot that is due: Raft looks at least once a second.
	snapshotWait = 1200 * time.Millisecond
)

// longTimeout is an election timeout that outlasts a test's faults.
const longTimeout = 20 * time.Second

// onlyFirstStands gives all nodes but n1 long timers.
func onlyFirstStands(n *node) {
	if n.name != "n1" {
		n.config.ElectionTimeout = longTimeout
	}
}

func snapshotOften(n *node) { n.config.SnapshotEvery = oftenEvery }

// compactPastAbsentees leaves the running nodes, which must snapshot often, a
// snapshot and two entries after it, and none of those that they had before. It
// returns the last gapless ID.
func (w *world) compactPastAbsentees() int64 {
	w.commit(oftenEvery + 4)
	time.Sleep(snapshotWait)
	return w.commit(2)
}

// pileUpUncommitted has n1, which alone may stand, win term after term. The two entries
// with which it begins each reach nobody, nor does any other until stop is called.
func (w *world) pileUpUncommitted(nodes []*node, terms int) (stop func()) {
	w.awaitCaughtUp(time.Second, nodes)
	stop = w.intercept(loseEntriesTo(nodes[1:]...))
	for range terms {
		_, before := w.lastLeader()
		heal := w.isolate(nodes[0])
		time.Sleep(time.Second)
		heal()
		w.eventually(patience, "another term", holds(func() bool { _, term := w.lastLeader(); return term > before }))
	}
	return stop
}
