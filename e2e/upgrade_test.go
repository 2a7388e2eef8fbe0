package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// snapshotEvery is low, so that a node which is down soon needs a snapshot.
const snapshotEvery = 50

func TestARollingRestartFailsNoCall(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.startLoad()
	for _, n := range c.nodes {
		n.rollTo(binary())
	}
	l.finish()
	c.awaitSameState()
	c.wantNoFalseAlarm()
}

func TestUpgradeFromEachReleaseAndBack(t *testing.T) {
	t.Parallel()
	for _, commit := range releases(t) {
		t.Run(commit[:7], func(t *testing.T) {
			old := buildRelease(t, commit)
			c := old.startCluster(t, "--snapshot-every", fmt.Sprint(snapshotEvery), "--log-level", "debug")
			old.cli(c, "sequence", "create", "events", "--snowflake", "twitter", "--horizon", "2s").succeeds()
			old.cli(c, "sequence", "create", "long-keys", "--mode", "gapless").succeeds()
			l := c.startLoad()
			old.joinLoad(c, l)

			// In each pass, the first node gets its snapshot from the other release.
			for pass, program := range []string{binary(), old.idraft} {
				for _, n := range c.nodes {
					c.rollThroughASnapshot(n, program)
					// The node leads members of the other release, and they replace it.
					old.cli(c, "member", "transfer-leader", n.name).succeeds()
					l.progress()
					n.restart()
					c.awaitReady()
					l.progress()
				}
				// A long key does not take the way back, since the old release has formed the cluster.
				old.cli(c, "next", "long-keys", "--key", randomKey(pass, ids.MaxKeyBytes)).succeeds()
			}
			l.finish()

			// Both releases make the same bytes from one log.
			c.nodes[0].rollTo(binary())
			c.awaitSameState()
			c.wantNoFalseAlarm()
		})
	}
}

func TestUpgradeThatAddsAField(t *testing.T) {
	t.Parallel()
	first := buildRelease(t, releases(t)[0])
	next := release{idraft: buildWithColor(t)}
	c := first.startCluster(t)
	n1, n2, n3 := c.nodes[0], c.nodes[1], c.nodes[2]
	c.create("plain", ids.Unique)
	l := c.startLoad()

	// With a member of each release, the field is refused whichever of them leads.
	n2.rollTo(binary())
	n3.rollTo(next.idraft)
	version := fmt.Sprint("command version ", colorVersion)
	refusal := `"color" needs ` + version + ", which has not yet been seen on n1, n2"
	for _, leader := range c.nodes {
		c.cli("member", "transfer-leader", leader.name).succeeds()
		next.cli(c, "sequence", "create", "red", "--color", "red").fails(refusal)
		next.cli(c, "sequence", "update", "plain", "--color", "blue").fails(refusal)
		next.cli(c, "sequence", "create", "under-"+leader.name).succeeds()
		// For other callers, the node that they call refuses it.
		for _, call := range definitionCalls {
			wantStatus(t, call(n3, withColor("plain")), codes.FailedPrecondition, refusal)
			wantStatus(t, call(n2, withColor("plain")), codes.InvalidArgument, "upgrade")
		}
	}
	c.cli("sequence", "show", "red").fails("does not exist")

	// Every member knows the field, but nothing has used it, so there is a way back.
	n1.rollTo(next.idraft)
	n2.rollTo(next.idraft)
	next.cli(c, "sequence", "create", "colorless").succeeds()
	c.wantCommandVersion(1)
	n1.rollTo(first.idraft)
	l.progress()
	n1.rollTo(next.idraft)

	must.Eventually(t, "the field to be accepted", func() error { return definitionCalls["create"](n3, withColor("red")) })
	next.cli(c, "sequence", "update", "plain", "--color", "blue").succeeds()
	c.wantCommandVersion(colorVersion)
	for _, n := range c.nodes {
		n.rollTo(next.idraft)
	}
	for name, color := range map[string]string{"red": "red", "plain": "blue"} {
		wantText(t, next.cli(c, "sequence", "show", name, "-o", "json").succeeds(), `"color": "`+color+`"`)
	}

	// Now an older release stops, and says why.
	n3.stop()
	first.run(t, n3.args()...).fails(version, "release")
	runCLI(t, n3.args()...).fails(version, "release")
	n3.start()
	l.finish()
	c.awaitSameState()

	// Nor is a backup restored to it.
	backup := filepath.Join(t.TempDir(), "backup")
	next.cli(c, "snapshot", "save", backup).succeeds()
	empty := newCluster(t, 3)
	for i, program := range []string{next.idraft, next.idraft, first.idraft} {
		empty.nodes[i].program = program
		empty.nodes[i].start()
	}
	next.cli(empty, "snapshot", "restore", backup, "--skip", "10", "--timeout", "10s").fails("n3 understands command version 1", "nothing was changed")
}

// wantCommandVersion checks the number by which operators tell whether they can go back.
func (c *cluster) wantCommandVersion(want uint32) {
	c.t.Helper()
	if got := c.leader().status().GetCommandVersion(); got != want {
		c.t.Fatalf("the command version in use is %d, want %d", got, want)
	}
}

// rollTo restarts the node from the given binary as an operator would: it stops it,
// starts it, and waits for /readyz.
func (n *node) rollTo(program string) {
	n.t.Helper()
	n.stop()
	n.program = program
	n.start()
	n.awaitReadyz(http.StatusOK)
}

// rollThroughASnapshot is rollTo, but keeps the node down until the others have dropped
// the log entries that it needs.
func (c *cluster) rollThroughASnapshot(n *node, program string) {
	c.t.Helper()
	const installed = "Installed remote snapshot"
	n.stop()
	before, last := strings.Count(n.log(), installed), uint64(0)
	for _, m := range c.leader().status().GetMembers() {
		last = max(last, m.GetAppliedIndex())
	}
	for _, other := range c.except(n) {
		other.awaitSnapshot(int(last) + 3*snapshotEvery)
	}
	n.program = program
	n.start()
	n.awaitReadyz(http.StatusOK)
	must.Eventually(c.t, n.name+" to install a snapshot", must.Hold(func() bool { return strings.Count(n.log(), installed) > before }))
}
