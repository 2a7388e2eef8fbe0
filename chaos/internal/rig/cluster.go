// Package rig runs a cluster of real processes and injects faults into it. It can kill,
// stop and pause a node and skew its clock (node.go), damage, fill and stall its disk
// or cut its power (disk.go), put back or start a copy of its data (copies.go), and
// disturb its traffic with other nodes (network.go) and with its archive (archive.go).
//
// Faults may overlap. Most return a function that ends them, and a node runs again, or
// a link carries traffic again, only when every fault on it has ended.
//
// Each node is a child process that calls [RunNode] (child_main.go). The harness sends
// it commands on stdin, and reads events from its stdout and its log from stderr
// (child.go). A crash, or an exit that no fault explains, is recorded as an incident,
// and a member's claim that history was lost as an alarm (alarms.go).
//
// No process, mount or loop device outlives the harness, however it ends.
package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
)

const (
	formTimeout = time.Minute
	// slowTimeout is the election timeout of the first node, which leads first.
	// A leader that is cut off overlaps with its successor only if its timers are
	// several times longer than the others', and runs should include that case.
	slowTimeout = time.Second
	fastTimeout = 150 * time.Millisecond
)

// Config describes a cluster.
type Config struct {
	// Dir receives each node's data and its log, NAME.log.
	Dir   string
	Nodes int
	// Seed chooses timers and snapshot thresholds.
	Seed uint64
	// DefaultTimers gives every node the default election timeout instead, as for a measurement.
	DefaultTimers bool
	// Command is the argv of a process that calls [RunNode].
	Command []string
	// Disks puts each node on its own ext4 image, which [Cluster.CutPower] needs.
	Disks bool
	// Standby leaves the nodes empty, for a restore, and names them s1, s2, … instead of n1, n2, ….
	Standby bool
	// Now is the history's clock.
	Now func() time.Duration
	// Calendar, which may be nil, gives the nodes their day; see [Cluster.FollowCalendar].
	Calendar *clock.Calendar
}

// Member is a node as clients see it. Its addresses are stable and have no proxy.
type Member struct{ Name, Endpoint, HTTP, Redis string }

// Cluster is a running cluster. It is safe for concurrent use.
type Cluster struct {
	cfg                                Config
	network                            *network
	snapshotsTaken, snapshotsInstalled atomic.Int64

	mu        sync.Mutex
	nodes     []*Node
	incidents []history.Incident
	alarms    []history.Alarm
}

// Start starts the nodes and forms them into a cluster, unless they are a standby.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	if cfg.Nodes < 1 || len(cfg.Command) == 0 || cfg.Now == nil {
		return nil, errors.New("a rig needs nodes, a command and a clock")
	}
	if err := os.MkdirAll(cfg.Dir, 0o750); err != nil {
		return nil, err
	}
	c := &Cluster{cfg: cfg, network: newNetwork()}
	if err := c.form(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) form(ctx context.Context) error {
	var endpoints []string
	for range c.cfg.Nodes {
		n, err := c.add()
		if err != nil {
			return err
		}
		if err := n.start(); err != nil {
			return fmt.Errorf("start %s: %w", n.Name(), err)
		}
		endpoints = append(endpoints, n.spec.Listen)
	}
	if c.cfg.Standby {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, formTimeout)
	defer cancel()
	if _, err := operate.Init(ctx, client.Config{Endpoints: endpoints, Token: Token}); err != nil {
		return fmt.Errorf("form the cluster: %w", err)
	}
	return nil
}

// add makes an empty node that is not yet running.
func (c *Cluster) add() (*Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	number := len(c.nodes) + 1
	random := rand.New(rand.NewPCG(c.cfg.Seed, uint64(number)))
	n := &Node{cluster: c, spec: spec{
		Name:            fmt.Sprintf("n%d", number),
		ElectionTimeout: fastTimeout + time.Duration(random.IntN(60))*time.Millisecond,
		SnapshotEvery:   64 + random.Uint64N(128),
	}}
	if c.cfg.Standby {
		n.spec.Name = fmt.Sprintf("s%d", number)
	} else if number == 1 {
		n.spec.ElectionTimeout = slowTimeout
	}
	if c.cfg.DefaultTimers {
		n.spec.ElectionTimeout = 0
	}
	if err := n.provision(); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare %s: %w", n.Name(), err), n.close())
	}
	c.nodes = append(c.nodes, n)
	return n, nil
}

// Nodes returns the nodes, running or not, oldest first.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Members returns the names and client addresses of [Cluster.Nodes].
func (c *Cluster) Members() []Member {
	var members []Member
	for _, n := range c.Nodes() {
		members = append(members, Member{Name: n.Name(), Endpoint: n.spec.Listen, HTTP: n.spec.HTTPListen, Redis: n.spec.RedisListen})
	}
	return members
}

// Snapshots returns how many snapshots the nodes' Raft has reported taking, and
// installing from a leader.
func (c *Cluster) Snapshots() (taken, installed int) {
	return int(c.snapshotsTaken.Load()), int(c.snapshotsInstalled.Load())
}

// Revive starts each node that is down although nothing holds it down.
func (c *Cluster) Revive() { each(c.Nodes(), (*Node).startOrReport) }

// Close kills the nodes and removes their data. It keeps their logs.
func (c *Cluster) Close() error {
	var err error
	for _, n := range c.Nodes() {
		err = errors.Join(err, n.close())
	}
	c.network.close()
	return err
}

// each runs do on all nodes at once, and waits.
func each(nodes []*Node, do func(*Node)) {
	var group sync.WaitGroup
	for _, n := range nodes {
		group.Go(func() { do(n) })
	}
	group.Wait()
}

// maxIncidents keeps a node that fails at every start from flooding the report.
const maxIncidents = 32

// Incidents returns the crashes, failed starts and other misbehaviour recorded so far.
func (c *Cluster) Incidents() []history.Incident {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.incidents)
}

// Report records an incident, unless the same one is already recorded.
func (c *Cluster) Report(node, detail string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := slices.ContainsFunc(c.incidents, func(i history.Incident) bool { return i.Node == node && i.Detail == detail })
	if !known && len(c.incidents) < maxIncidents {
		c.incidents = append(c.incidents, history.Incident{Node: node, At: c.cfg.Now(), Detail: detail})
	}
}
