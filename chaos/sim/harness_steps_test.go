package sim

import (
	"context"
	"errors"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
)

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
