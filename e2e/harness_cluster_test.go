package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// cluster is the nodes of one test, named n1, n2, …. Only the test's own
// goroutine may change it or them.
type cluster struct {
	t     testing.TB
	dir   string
	flags []string
	nodes []*node
}

// startCluster returns a cluster that serves. Every node gets the flags.
func startCluster(t testing.TB, size int, flags ...string) *cluster {
	t.Helper()
	c := newCluster(t, size, flags...)
	c.form()
	return c
}

// startSteadyCluster returns three nodes with n1 as the leader. Their election timeout
// outlasts any test, so a stall of the machine cannot change the leader.
func startSteadyCluster(t testing.TB) *cluster {
	t.Helper()
	c := newSteadyCluster(t)
	c.form()
	return c
}

func newSteadyCluster(t testing.TB) *cluster {
	t.Helper()
	return newCluster(t, 3, "--election-timeout", (4 * callTimeout).String())
}

// newCluster returns nodes that have not been started.
func newCluster(t testing.TB, size int, flags ...string) *cluster {
	t.Helper()
	must.Succeed(t, watchSources())
	dir, err := os.MkdirTemp(scratch, "")
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, os.RemoveAll(dir)) })
	c := &cluster{t: t, dir: dir, flags: flags}
	for range size {
		c.addNode()
	}
	return c
}

// addNode returns one more node, which is neither started nor a member.
func (c *cluster) addNode() *node {
	c.t.Helper()
	name := fmt.Sprint("n", len(c.nodes)+1)
	n := newNode(c.t, name, filepath.Join(c.dir, name), slices.Clone(c.flags))
	c.nodes = append(c.nodes, n)
	return n
}

// form starts the nodes and makes them a cluster.
func (c *cluster) form() {
	c.t.Helper()
	each(c.nodes, (*node).start)
	c.cli("cluster", "init").succeeds()
}

func each(nodes []*node, do func(*node)) {
	for _, n := range nodes {
		do(n)
	}
}

func (c *cluster) except(nodes ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return slices.Contains(nodes, n) })
}

// running returns the nodes that are neither down nor paused.
func (c *cluster) running() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.process == nil || n.paused })
}

func (c *cluster) endpoints() []string {
	var endpoints []string
	for _, n := range c.nodes {
		endpoints = append(endpoints, n.endpoint)
	}
	return endpoints
}

// cli runs a client command that knows every node.
func (c *cluster) cli(args ...string) outcome {
	c.t.Helper()
	return runCLI(c.t, append(args, "--endpoints", strings.Join(c.endpoints(), ","))...)
}

// client returns a client, by default of every node.
func (c *cluster) client(config client.Config) *client.Client {
	c.t.Helper()
	if config.Endpoints == nil {
		config.Endpoints = c.endpoints()
	}
	config.Timeout = cmp.Or(config.Timeout, callTimeout)
	cl, err := client.New(config)
	must.Succeed(c.t, err)
	c.t.Cleanup(func() { cl.Close() })
	return cl
}

// create creates a sequence with the flags of `sequence create`.
func (c *cluster) create(name string, mode ids.Mode, flags ...string) {
	c.t.Helper()
	c.cli(append([]string{"sequence", "create", name, "--mode", mode.String()}, flags...)...).succeeds()
}

// leader waits for a running node that leads and serves. It reads metrics
// because Status would wait for paused members. Only a leader in the highest term
// counts, since a deposed one may not know yet.
func (c *cluster) leader() (leader *node) {
	c.t.Helper()
	must.Eventually(c.t, "a leader", func() error {
		var highest float64
		leader = nil
		for _, n := range c.running() {
			m := n.metrics()
			if m["idraft_term"] > highest {
				highest, leader = m["idraft_term"], nil
			}
			if m["idraft_term"] == highest && m["idraft_is_leader"] == 1 && m["idraft_ready"] == 1 {
				leader = n
			}
		}
		if leader == nil {
			return fmt.Errorf("none in term %v", highest)
		}
		return nil
	})
	return leader
}

func (c *cluster) followers() []*node {
	c.t.Helper()
	return c.except(c.leader())
}

// awaitReady waits until every running node is able to serve.
func (c *cluster) awaitReady() {
	c.t.Helper()
	for _, n := range c.running() {
		n.awaitReadyz(http.StatusOK)
	}
}

// awaitSameState waits until every member of an idle cluster has the same state.
func (c *cluster) awaitSameState() {
	c.t.Helper()
	must.Eventually(c.t, "equal state hashes", func() error {
		status, err := c.running()[0].askStatus(true)
		if err != nil {
			return err
		}
		members := status.GetMembers()
		if len(members) == 0 {
			return errors.New("no members")
		}
		if slices.ContainsFunc(members, func(m *idraftv1.MemberStatus) bool {
			return m.GetStateHash() == "" || m.GetStateHash() != members[0].GetStateHash()
		}) {
			return fmt.Errorf("%v", members)
		}
		return nil
	})
}
