package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
)

// patience is how long a node may take to start or to stop on a busy machine.
const patience = 30 * time.Second

// Node is a name, addresses and a disk, on which processes come and go.
type Node struct {
	cluster *Cluster
	spec    spec
	log     *os.File

	// mu is held through a start, so that a fault meets a whole process or none.
	mu      sync.Mutex
	process *process
	// dir is the data directory of a node without a disk of its own.
	dir  string
	disk *disk
	// holds counts the faults that keep the node down.
	holds int
	skew  clock.Skew
}

// Name returns the node's name in the cluster.
func (n *Node) Name() string { return n.spec.Name }

// Endpoint returns the address at which clients reach the node.
func (n *Node) Endpoint() string { return n.spec.Listen }

func (n *Node) provision() (err error) {
	c := n.cluster
	base := filepath.Join(c.cfg.Dir, n.Name())
	if n.log, err = os.Create(base + ".log"); err != nil {
		return err
	}
	for _, address := range []*string{&n.spec.Listen, &n.spec.PeerListen, &n.spec.HTTPListen, &n.spec.RedisListen} {
		if *address, err = c.addresses.free(); err != nil {
			return err
		}
	}
	front, err := c.addresses.listen()
	if err != nil {
		return err
	}
	n.spec.AdvertisePeer = front.Addr().String()
	c.network.serve(front, n.Name(), n.spec.PeerListen)

	if c.cfg.Disks {
		n.spec.DataDir = "/proc/self/fd/3/data" // the child inherits the disk's root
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
	if n.holds > 0 || n.process.alive() {
		return nil
	}
	return n.launch(nil)
}

// launch starts a process and waits until it serves or fails. It needs n.mu.
func (n *Node) launch(excuse *regexp.Regexp) error {
	p, err := spawn(n, excuse)
	if err != nil {
		n.cluster.Report(n.Name(), "will not start: "+err.Error())
		return err
	}
	n.process = p
	p.send(order{Spec: &n.spec, Skew: n.skew})
	select {
	case <-p.ready:
		return nil
	case <-p.done:
		return fmt.Errorf("%v: %s", p.cmd.ProcessState, p.lastLine)
	case <-time.After(patience):
		p.kill()
		err := fmt.Errorf("no answer in %v", patience)
		n.cluster.Report(n.Name(), "will not start: "+err.Error())
		return err
	}
}

// revive is start for callers to whom a failure is only an incident.
func (n *Node) revive() { _ = n.start() }

// SetClock skews the clock of this and all later processes of the node. The
// function returned tells whether one of them has acknowledged the skew.
func (n *Node) SetClock(skew clock.Skew) (acknowledged func() bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.skew = skew
	p, turn := n.process, int64(0)
	if p.alive() {
		turn = p.send(order{Skew: skew})
	}
	return func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		startedWithIt := n.process != p && n.skew == skew && closed(n.process.ready)
		return startedWithIt || turn > 0 && p.obeyed.Load() >= turn
	}
}

func (n *Node) close() error {
	if p := n.hold(); p != nil {
		p.kill()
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
	n.disk, n.log = nil, nil
	return errors.Join(err, os.RemoveAll(n.dir))
}
