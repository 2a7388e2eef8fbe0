package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// copyDir copies the data directory of a node that is stopped or paused.
func (n *node) copyDir() string {
	n.t.Helper()
	dir := n.t.TempDir()
	must.Succeed(n.t, os.CopyFS(dir, os.DirFS(n.dir)))
	return dir
}

// image stops a node, copies its data directory, and starts it again.
func (c *cluster) image(n *node) string {
	c.t.Helper()
	n.stop()
	dir := n.copyDir()
	n.start()
	c.awaitReady()
	return dir
}

var falseAlarm = regexp.MustCompile(`.*(the cluster is halted|disk was put back|is a copy of member).*`)

func (c *cluster) wantNoFalseAlarm() {
	c.t.Helper()
	for _, n := range c.nodes {
		if line := falseAlarm.FindString(n.log()); line != "" {
			c.t.Errorf("a false alarm on %s: %s", n.name, line)
		}
	}
}

func (c *cluster) awaitHalt() {
	c.t.Helper()
	for _, n := range c.nodes {
		must.Eventually(c.t, n.name+" to halt", must.Hold(func() bool { return n.metrics()["idraft_halted"] == 1 }))
	}
}

func (c *cluster) next(sequence string) int64 {
	c.t.Helper()
	id, err := strconv.ParseInt(c.cli("next", sequence).succeeds(), 10, 64)
	must.Succeed(c.t, err)
	return id
}

func TestCopiesOfAllDirectoriesExitAndLeaveProductionAlone(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.create("invoices", ids.Gapless)
	var copies []*node
	peers := "--peers="
	for _, n := range c.nodes {
		twin := newNode(t, n.name, c.image(n), nil)
		copies, peers = append(copies, twin), peers+twin.peer+","
	}
	runCLI(t, copies[0].args()...).fails("is a copy of member", c.nodes[0].peer)
	for _, twin := range copies[1:] {
		runCLI(t, append(twin.args(), peers[:len(peers)-1])...).fails("is a copy of member")
	}

	c.nodes[0].kill()
	runCLI(t, copies[0].args()...).fails("is a copy of member", "will never start again")
	for want, n := range c.nodes[1:] {
		n.cli("next", "invoices").prints(fmt.Sprint(want + 1))
	}
	wantText(t, c.cli("member", "list").succeeds(), c.nodes[0].peer)
	c.wantNoFalseAlarm()
}

func TestFollowersPutBackBehindAPausedLeaderHaltTheClusterUntilItIsResumed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.create("orders", ids.Ordered)
	c.create("invoices", ids.Gapless)
	// The copies are of one moment, or else the newer would show the older to be rewound.
	old := map[*node]string{}
	each(c.nodes, (*node).stop)
	for _, n := range c.nodes {
		old[n] = n.copyDir()
		n.start()
	}
	c.awaitReady()
	c.cli("cluster", "resume", "--skip", "0", "--yes").fails("not halted")
	c.cli("next", "invoices", "--count", "5").succeeds()
	order := c.next("orders")

	leader := c.leader()
	leader.pause()
	each(c.except(leader), (*node).kill)
	for _, n := range c.except(leader) {
		n.dir = old[n]
		n.start()
	}
	c.except(leader)[0].cli("next", "invoices").prints("1") // nobody who knows better is in reach
	leader.resume()
	c.awaitHalt()
	must.Eventually(t, "a call to be refused for the halt", must.Hold(func() bool {
		o := c.cli("next", "orders", "--timeout", "500ms") // on a busy machine it may end before any answer
		if o.code == 0 {
			t.Fatalf("the halted cluster has issued %s", o.stdout)
		}
		return strings.Contains(o.stderr, "the cluster is halted")
	}))
	wantText(t, c.cli("status").succeeds(), "halted", "idraft cluster resume")

	for _, refused := range []struct {
		args []string
		want string
	}{
		{nil, "--skip 'orders="},
		{[]string{"--skip", "1000"}, "pass --yes"},
		{[]string{"--skip", "1000", "--next", "invoices=5", "--yes"}, "up to 5 as issued"},
	} {
		if o := c.cli(append([]string{"cluster", "resume"}, refused.args...)...); o.code == 0 {
			t.Fatalf("a resume with %v succeeded", refused.args)
		} else {
			wantText(t, o.stderr, refused.want)
		}
	}
	books := t.TempDir() + "/books.csv"
	must.Succeed(t, os.WriteFile(books, []byte("name,next\ninvoices,6\n"), 0o600))
	c.cli("cluster", "resume", "--skip", "1000", "--next-file", books, "--yes").succeeds()
	c.cli("next", "invoices").prints("6")
	if id := c.next("orders"); id <= order+1000 {
		t.Errorf("orders goes on with %d after %d and a skip of 1000", id, order)
	}
	c.awaitSameState()
	// A follower may be unready for a moment, when it first hears how far a new leader is.
	must.Eventually(t, "the check to pass", must.Hold(func() bool { return c.cli("status", "--check").code == 0 }))
	c.cli("sequence", "create", "refunds").fails("lift-guard")
}

func TestAMemberThatStartsLastWithLostEntriesHaltsTheCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	n1, n2, n3 := c.nodes[0], c.nodes[1], c.nodes[2]
	c.create("invoices", ids.Gapless)
	n3.stop()
	old := c.image(n2)
	c.cli("member", "transfer-leader", n1.name).succeeds()
	for range 5 {
		c.next("invoices")
	}
	n1.kill()
	n2.kill()

	n2.dir = old
	n2.start()
	n3.start()
	n2.cli("next", "invoices").prints("1")
	n1.start()
	c.awaitHalt()
	c.cli("cluster", "resume", "--skip", "0", "--yes").succeeds()
	c.cli("next", "invoices").prints("6")
	c.awaitSameState()
}
