package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// start starts size empty nodes, after letting each of adjust change their settings.
func (sim *simulation) start(size int, adjust ...func(*node)) []*node {
	nodes := make([]*node, size)
	for i := range nodes {
		nodes[i] = sim.newNode()
		for _, change := range adjust {
			change(nodes[i])
		}
		nodes[i].start()
	}
	return nodes
}

// form starts a cluster, which n1 leads, with a sequence named after each mode.
func (sim *simulation) form(size int, adjust ...func(*node)) []*node {
	sim.Helper()
	nodes := sim.start(size, adjust...)
	sim.init(nodes)
	sim.createCounters(nodes)
	return nodes
}

func (sim *simulation) init(nodes []*node) {
	sim.Helper()
	sim.operate("init", nodes, func(ctx context.Context, cfg client.Config) error {
		_, err := operate.Init(ctx, cfg)
		return err
	})
}

func (sim *simulation) createCounters(nodes []*node) {
	sim.Helper()
	c := sim.client(observer, nodes...)
	for _, mode := range modes {
		def := ids.DefineCounter(mode.String())
		def.Mode = mode
		must.Succeed(sim, c.Ensure(sim.Context(), def))
	}
}

// operate runs an operator's command against nodes. It repeats the command until it
// succeeds, as the command's error message tells an operator to.
func (sim *simulation) operate(what string, nodes []*node, command func(context.Context, client.Config) error) {
	sim.Helper()
	must.Succeed(sim, sim.tryOperate(what, nodes, command))
}

// tryOperate is operate, but returns its error, for use outside the test's goroutine.
func (sim *simulation) tryOperate(what string, nodes []*node, command func(context.Context, client.Config) error) error {
	const timeout = 10 * time.Second
	sim.trace.add("the operator runs %s", what)
	return poll.Until(sim.Context(), must.Timeout, what, func() error {
		ctx, cancel := context.WithTimeout(sim.Context(), timeout)
		defer cancel()
		err := command(ctx, sim.config(operator, nodes...))
		if err != nil {
			sim.trace.add("%s failed: %v", what, err)
		}
		return err
	})
}

func (sim *simulation) transferTo(n *node) {
	sim.Helper()
	sim.operate("transfer-leader "+n.name, sim.running(), func(ctx context.Context, cfg client.Config) error {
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
func (sim *simulation) config(host string, nodes ...*node) client.Config {
	cfg := client.Config{Dial: sim.network.Start(host).Dial, Unbuffered: true, PinEndpoints: true, Timeout: must.Timeout, Token: sim.token, Now: sim.calendar.Now}
	for _, n := range nodes {
		cfg.Endpoints = append(cfg.Endpoints, n.endpoint())
	}
	return cfg
}

func (sim *simulation) client(host string, nodes ...*node) *client.Client {
	sim.Helper()
	c, err := client.New(sim.config(host, nodes...))
	must.Succeed(sim, err)
	sim.Cleanup(func() { c.Close() })
	return c
}

// next takes one ID with a new client of the running nodes.
func (sim *simulation) next(sequence string) int64 {
	sim.Helper()
	id, err := sim.client(application, sim.running()...).Sequence(sequence).Next(sim.Context())
	must.Succeed(sim, err)
	return id
}

func (sim *simulation) wantNext(sequence string, want int64) {
	sim.Helper()
	if id := sim.next(sequence); id != want {
		sim.Fatalf("%s gave %d, want %d", sequence, id, want)
	}
}

// commit makes the cluster commit count entries, each for one gapless ID, and returns the last ID.
func (sim *simulation) commit(count int) (id int64) {
	sim.Helper()
	s := sim.client(observer, sim.running()...).Sequence("gapless")
	for range count {
		var err error
		id, err = s.Next(sim.Context())
		must.Succeed(sim, err)
	}
	return id
}

func (sim *simulation) all() []*node {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	return slices.Clone(sim.nodes)
}

func (sim *simulation) running() []*node {
	return slices.DeleteFunc(sim.all(), func(n *node) bool { return !n.isRunning() })
}

func (sim *simulation) except(nodes ...*node) []*node {
	return slices.DeleteFunc(sim.all(), func(n *node) bool { return slices.Contains(nodes, n) })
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

func (sim *simulation) noteLeader(name string, term uint64) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	if term >= sim.term {
		sim.leading, sim.term = name, term
	}
}

// lastLeader returns the latest leader that any node has known, and its term.
func (sim *simulation) lastLeader() (*node, uint64) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	return sim.nodes[slices.IndexFunc(sim.nodes, func(n *node) bool { return n.name == sim.leading })], sim.term
}

// leader waits until the latest leader serves.
func (sim *simulation) leader() (n *node) {
	sim.Helper()
	must.Eventually(sim, "a leader", func() error {
		n, _ = sim.lastLeader()
		status, err := n.status(false)
		if err == nil && (status.GetRole() != leaderRole || !status.GetReady()) {
			err = fmt.Errorf("%s led last, and says: %v", n.name, status)
		}
		return err
	})
	return n
}

// awaitCaughtUp waits until the nodes, which must be idle, are ready and hold the same
// state, and returns the hash of that state. It fails the test after limit.
func (sim *simulation) awaitCaughtUp(limit time.Duration, nodes []*node) (hash string) {
	sim.Helper()
	err := poll.Until(sim.Context(), limit, "the members to catch up", func() error {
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
	must.Succeed(sim, err)
	return hash
}

const (
	// frequentSnapshots is the number of entries between snapshots under snapshotOften.
	frequentSnapshots = 16
	// snapshotWait is enough for a snapshot that is due: Raft looks at least once a second.
	snapshotWait = 1200 * time.Millisecond
)

// longTimeout is an election timeout that outlasts a test's faults.
const longTimeout = 20 * time.Second

// onlyN1Campaigns gives all nodes but n1 an election timeout so long that they do not
// start an election by themselves.
func onlyN1Campaigns(n *node) {
	if n.name != "n1" {
		n.config.ElectionTimeout = longTimeout
	}
}

func snapshotOften(n *node) { n.config.SnapshotEvery = frequentSnapshots }

// compactLog makes the running nodes, which must use snapshotOften, drop every entry
// that they have now, so that a node which is down will need a snapshot. It leaves them
// two entries after that snapshot, and returns the last gapless ID.
func (sim *simulation) compactLog() int64 {
	sim.commit(frequentSnapshots + 4)
	time.Sleep(snapshotWait)
	return sim.commit(2)
}

// appendUncommitted gives n1 a long tail of uncommitted entries. The nodes must use
// onlyN1Campaigns. n1 wins the given number of terms and appends two entries at the
// start of each, but no entry reaches a follower until stop is called.
func (sim *simulation) appendUncommitted(nodes []*node, terms int) (stop func()) {
	sim.awaitCaughtUp(time.Second, nodes)
	stop = sim.intercept(loseEntriesTo(nodes[1:]...))
	for range terms {
		_, before := sim.lastLeader()
		heal := sim.isolate(nodes[0])
		time.Sleep(time.Second)
		heal()
		must.Eventually(sim, "another term", must.Hold(func() bool { _, term := sim.lastLeader(); return term > before }))
	}
	return stop
}
