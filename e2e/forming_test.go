package e2e

import (
	"context"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestWipedNodeNeitherVotesNorServes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.startLoad()
	c.create("tickets", ids.Ordered)
	followers := c.followers()
	wiped, absent := followers[0], followers[1]
	survivor := c.except(followers...)[0]
	before := wiped.status()

	wiped.wipe()
	wiped.start()
	l.progress()
	c.cli("cluster", "init").fails(wiped.name+" is empty", "nothing was changed")

	// With its vote, the survivor would have a majority.
	absent.kill()
	survivor.awaitProbe("/readyz", http.StatusServiceUnavailable)
	wantNoQuorum(t, c.client(client.Config{Endpoints: []string{survivor.endpoint}}).Sequence("tickets"))

	_, err := wiped.stub().Next(within(t), &idraftv1.NextRequest{Sequence: "tickets"})
	wantStatus(t, err, codes.Unavailable, "empty")
	wiped.awaitProbe("/readyz", http.StatusServiceUnavailable)
	if after := wiped.status(); after.GetCluster() != "" || after.GetSelf().GetId() == before.GetSelf().GetId() {
		t.Errorf("the wiped node was %v and is %v", before, after)
	}
	if term := wiped.metrics()["idraft_term"]; term != 0 {
		t.Errorf("the wiped node has taken part in term %v", term)
	}

	absent.start()
	l.finish()
}

// The first node by name is the one that bootstraps.
func TestInitCutOffHalfwayCanBeRunAgain(t *testing.T) {
	t.Parallel()
	for name, attempt := range map[string]struct {
		enlisted int // nodes, from first on
		first    int
		restart  bool
	}{
		"first alone":                  {enlisted: 1},
		"first and second":             {enlisted: 2},
		"first and second, restarted":  {enlisted: 2, restart: true},
		"all but the first":            {enlisted: 2, first: 1},
		"all but the first, restarted": {enlisted: 2, first: 1, restart: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3)
			each(c.nodes, (*node).start)
			id := c.enlist(c.nodes[attempt.first:][:attempt.enlisted])
			if attempt.first == 0 {
				awaitFounding(t, c.nodes[0], attempt.enlisted)
			}
			if attempt.restart {
				each(c.nodes, (*node).restart)
			}
			each(c.nodes, func(n *node) { wantNoService(t, n) })

			wantText(t, c.cli("cluster", "init").succeeds(), id)
			c.create("orders", ids.Unique)
			c.cli("next", "orders").prints("1")
			c.awaitSameState()
		})
	}
}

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
		must(t, err)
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
	c.leader().restart() // over the socket that it has left behind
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

// enlist is `cluster init` cut off after the given nodes. It returns the
// identity of the cluster.
func (c *cluster) enlist(nodes []*node) (id string) {
	c.t.Helper()
	request := new(idraftv1.FoundRequest)
	for _, n := range c.nodes {
		request.Founders = append(request.Founders, n.status().GetSelf())
	}
	for _, n := range nodes {
		reply, err := n.admin().Found(within(c.t), request)
		must(c.t, err)
		id = reply.GetCluster()
	}
	return id
}

// awaitFounding waits until the founding has come as far as it can: to the first
// node that is not enlisted.
func awaitFounding(t *testing.T, first *node, enlisted int) {
	t.Helper()
	eventually(t, "the founding to stall", func() error {
		if len(first.status().GetMembers()) <= enlisted {
			return errors.New("it is still adding enlisted nodes")
		}
		return nil
	})
}

func wantNoService(t *testing.T, n *node) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := n.admin().CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: &idraftv1.Definition{Name: "orders"}})
	if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
		t.Errorf("%s answered before the cluster was formed: %v", n.name, err)
	}
	if code, _ := n.get("/readyz"); code != http.StatusServiceUnavailable {
		t.Errorf("/readyz of %s says %d before the cluster is formed", n.name, code)
	}
}
