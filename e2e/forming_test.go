package e2e

import (
	"errors"
	"net"
	"path/filepath"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestInitOfAFormedClusterChangesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.create("invoices", ids.Gapless)
	c.cli("next", "invoices").prints("1")
	again := c.cli("cluster", "init")
	wantText(t, again.succeeds(), c.nodes[0].status().GetCluster())
	wantText(t, again.stderr, "nothing changed")
	c.cli("next", "invoices").prints("2")
}

func TestSecondProcessOnOneDirectory(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	first := c.nodes[0]
	c.create("invoices", ids.Gapless)
	first.cli("next", "invoices").prints("1")

	runCLI(t, first.args()...).fails(first.dir, "in use by another process")
	second := c.addNode()
	second.dir = first.dir
	runCLI(t, second.args()...).fails(first.dir, "in use by another process")

	first.cli("next", "invoices").prints("2")
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	n := newCluster(t, 1).nodes[0]
	for flag, address := range map[string]string{"--listen": n.endpoint, "--peer-listen": n.peer, "--http-listen": n.http} {
		taken, err := net.Listen("tcp", address)
		must.Succeed(t, err)
		result := runCLI(t, n.args()...)
		taken.Close()
		result.fails(address, "already in use", flag)
	}
	n.start()
}

func TestOneNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	l := c.startLoad()
	c.nodes[0].restart()
	l.progress()
	c.nodes[0].stop()
	c.nodes[0].start()
	l.finish()
}

func TestUnixSocket(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	each(c.nodes, func(n *node) { n.endpoint = "unix:" + filepath.Join(c.dir, n.name+".sock") })
	c.form()
	l := c.startLoad()
	c.leader().restart() // it must replace the socket file that the killed process left
	l.finish()
}

func TestClientRefusesAClusterThatWentBackwards(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	modes := []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless}
	cl := c.client(client.Config{Unbuffered: true})
	for _, mode := range modes {
		c.create(mode.String(), mode)
		wantNext(t, cl.Sequence(mode.String()), 1)
	}

	each(c.nodes, (*node).wipe)
	c.form()
	for _, mode := range modes {
		c.create(mode.String(), mode)
		if id, err := cl.Sequence(mode.String()).Next(t.Context()); !errors.Is(err, ids.ErrBackwards) {
			t.Errorf("%v: Next gave %d, %v", mode, id, err)
		}
	}

	var refusals float64
	var logs string
	for _, n := range c.nodes {
		refusals += n.metrics()["idraft_backwards_refusals_total"]
		logs += n.log()
	}
	if refusals < float64(len(modes)) {
		t.Errorf("%v refusals were counted", refusals)
	}
	wantText(t, logs, "ahead of the cluster")
}
