package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/internal/ports"
)

// startStopTimeout is how long a node may take to start or to stop on a busy machine.
const startStopTimeout = 30 * time.Second

// Node is one node of the cluster. Its name, addresses and disk outlast its processes.
type Node struct {
	cluster *Cluster
	spec    spec
	log     *os.File
	ports   *ports.Block
	// isCopy marks a node that runs on a copy of a member's data, beside that member.
	isCopy bool

	// mu is held for the whole of a start, so that no fault meets a half-started process.
	mu sync.Mutex
	// child is the latest process, which may have ended.
	child *child
	// dir is the data directory of a node without a disk of its own.
	dir  string
	disk *disk
	// holds counts the faults that keep the node down.
	holds      int
	skew       clock.Skew
	storeFault storelink.Fault
}

// Name returns the node's name in the cluster.
func (n *Node) Name() string { return n.spec.Name }

// Endpoint returns the address at which clients reach the node.
func (n *Node) Endpoint() string { return n.spec.Listen }

// PeerAddress returns the address at which other nodes reach the node.
func (n *Node) PeerAddress() string { return n.spec.AdvertisePeer }

// StartWait returns how long the node, when it starts, waits for peers that do not answer.
func (n *Node) StartWait() time.Duration {
	return 3 * max(n.spec.ElectionTimeout, 500*time.Millisecond)
}

// label names the node in incidents and names its log, since a copy has its member's Name.
func (n *Node) label() string {
	if n.isCopy {
		return n.Name() + "-copy"
	}
	return n.Name()
}

// provision gives a new node its log file, ports, proxy and disk.
func (n *Node) provision() (err error) {
	c := n.cluster
	base := filepath.Join(c.cfg.Dir, n.Name())
	if n.log, err = os.Create(base + ".log"); err != nil {
		return err
	}
	if n.ports, err = ports.Reserve(4); err != nil {
		return err
	}
	a := n.ports.Addresses
	n.spec.Listen, n.spec.PeerListen, n.spec.HTTPListen, n.spec.RedisListen = a[0], a[1], a[2], a[3]
	// Peers reach the node through a proxy. That listens until the cluster is closed,
	// so any port will do.
	front, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	n.spec.AdvertisePeer = front.Addr().String()
	c.network.serve(front, n.Name(), n.spec.PeerListen)

	if c.cfg.Disks {
		n.spec.DataDir = "/proc/self/fd/3/data" // the child inherits the disk's root as descriptor 3
		n.disk, err = newDisk(c.cfg.Dir)
		return err
	}
	n.dir, err = os.MkdirTemp(c.cfg.Dir, n.Name()+".data-")
	n.spec.DataDir = n.dir
	return err
}

// start starts a process unless one runs or the node is held down.
func (n *Node) start() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.holds > 0 || n.child.alive() {
		return nil
	}
	return n.launch(nil)
}

// launch starts a process and waits until it serves or fails. The caller must hold n.mu.
func (n *Node) launch(expectedFailure *regexp.Regexp) error {
	p, err := startChild(n, expectedFailure)
	if err != nil {
		n.cluster.Report(n.label(), "will not start: "+err.Error())
		return err
	}
	n.child = p
	p.send(command{Spec: &n.spec, Skew: n.skew, Days: n.cluster.cfg.Calendar.Days(), StoreFault: &n.storeFault})
	select {
	case <-p.ready:
		return nil
	case <-p.Done():
		return fmt.Errorf("%v: %s", p.Wait().State, p.lastLine)
	case <-time.After(startStopTimeout):
		p.Kill()
		err := fmt.Errorf("no answer in %v", startStopTimeout)
		n.cluster.Report(n.label(), "will not start: "+err.Error())
		return err
	}
}

// startOrReport is start for callers that can do nothing about a failure, which has
// been recorded as an incident.
func (n *Node) startOrReport() { _ = n.start() }

// SetClock skews the clock of this and all later processes of the node. The
// function returned tells whether one of them has acknowledged the skew.
func (n *Node) SetClock(skew clock.Skew) (acknowledged func() bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.skew = skew
	p, number := n.child, int64(0)
	if p.alive() {
		number = p.send(command{Skew: skew})
	}
	return func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		startedWithIt := n.child != p && n.skew == skew && n.child.hasServed()
		return startedWithIt || number > 0 && p.acked.Load() >= number
	}
}

// Calendar returns [Config.Calendar].
func (c *Cluster) Calendar() *clock.Calendar { return c.cfg.Calendar }

// FollowCalendar moves the running nodes to the day of [Config.Calendar]. A node that starts does
// so by itself, and a paused one when it resumes.
func (c *Cluster) FollowCalendar() {
	each(c.Nodes(), func(n *Node) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.child.alive() {
			n.child.send(command{Skew: n.skew, Days: c.cfg.Calendar.Days()})
		}
	})
}

func (n *Node) close() error {
	if p := n.hold(); p != nil {
		p.Kill()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	if n.disk != nil {
		err = n.disk.root.Close()
		_ = n.disk.image.Close()
	}
	if n.log != nil {
		err = errors.Join(err, n.log.Close())
	}
	if n.ports != nil {
		n.ports.Release()
	}
	n.disk, n.log = nil, nil
	return errors.Join(err, os.RemoveAll(n.dir))
}

// hold keeps the node from starting until release is called. It returns the node's
// process if that is alive, and does not end it.
func (n *Node) hold() *child {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.holds++
	if !n.child.alive() {
		return nil
	}
	return n.child
}

// release ends one hold, and starts the node if that was the last.
func (n *Node) release() {
	n.mu.Lock()
	n.holds--
	n.mu.Unlock()
	n.startOrReport()
}

// Kill sends SIGKILL, and keeps the nodes down until restart is called. It
// reports whether it saw a live process die.
func (c *Cluster) Kill(nodes []*Node) (restart func(), took bool) {
	return holdDown(nodes, func(p *child) { p.Kill() })
}

// Terminate is [Cluster.Kill] with SIGTERM. A paused node stops once it resumes.
func (c *Cluster) Terminate(nodes []*Node) (restart func(), took bool) {
	return holdDown(nodes, func(p *child) {
		if p.Stop(syscall.SIGTERM, startStopTimeout) != nil {
			c.Report(p.node.Name(), fmt.Sprintf("still runs %v after SIGTERM", startStopTimeout))
		}
	})
}

// holdDown holds the nodes down, and ends the live process of each with end.
func holdDown(nodes []*Node, end func(*child)) (restart func(), took bool) {
	var ended atomic.Bool
	each(nodes, func(n *Node) {
		if p := n.hold(); p != nil {
			end(p)
			ended.Store(true)
		}
	})
	return func() { each(nodes, (*Node).release) }, ended.Load()
}

// Pause sends SIGSTOP, and reports whether it saw a process stopped. It pauses
// processes and not nodes: if a node is restarted before resume, its new process runs.
func (c *Cluster) Pause(nodes []*Node) (resume func(), took bool) {
	var paused []*child
	for _, n := range nodes {
		n.mu.Lock()
		if p := n.child; p.alive() && p.Pause() == nil {
			paused = append(paused, p)
		}
		n.mu.Unlock()
	}
	for _, p := range paused {
		took = took || p.AwaitPaused(time.Second) == nil
	}
	return func() {
		for _, p := range paused {
			_ = p.Resume() // another fault may have killed it
		}
	}, took
}
