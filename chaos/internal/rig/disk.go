package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"
)

// disk is a mounted ext4 image. Neither image nor mount has a name in any file
// tree, so both vanish when the last process that holds them ends.
type disk struct{ image, root *os.File }

// DisksAvailable returns nil if this machine can simulate power cuts, and otherwise
// the reason. It finds out by making and crashing a disk in dir.
func DisksAvailable(dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	d, err := newDisk(dir)
	if err != nil {
		return err
	}
	crashed, err := d.crash(dir)
	if err == nil {
		err = errors.Join(crashed.root.Close(), crashed.image.Close())
	}
	return errors.Join(err, d.root.Close(), d.image.Close())
}

// CutPower kills all the nodes, then drops what they had not synced. They stay
// down until restart is called, which must be done even after an error.
func (c *Cluster) CutPower(nodes []*Node) (restart func(), err error) {
	restart, _ = c.Kill(nodes)
	var mu sync.Mutex
	each(nodes, func(n *Node) {
		failure := n.dropUnsynced()
		mu.Lock()
		defer mu.Unlock()
		err = errors.Join(err, failure)
	})
	return restart, err
}

func (n *Node) dropUnsynced() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.disk == nil {
		return fmt.Errorf("%s has no disk of its own", n.Name())
	}
	crashed, err := n.disk.crash(n.cluster.cfg.Dir)
	if err != nil {
		return fmt.Errorf("%s: %w", n.Name(), err)
	}
	_, _ = n.disk.root.Close(), n.disk.image.Close()
	n.disk = crashed
	return nil
}

// A node that exits over a damaged or full disk must name the cause and then the cure.
var (
	damageMessage = regexp.MustCompile(`(?s)damaged.*replace`)
	fullMessage   = regexp.MustCompile(`(?s)file too large.*space`)
)

// dataDir is the harness's path to the node's data. The caller must hold n.mu.
func (n *Node) dataDir() string {
	if n.disk != nil {
		return fmt.Sprintf("/proc/self/fd/%d/data", n.disk.root.Fd())
	}
	return n.dir
}

// Wipe kills the nodes and empties their directories. They stay down until
// restart is called, which must be done even after an error.
func (c *Cluster) Wipe(nodes []*Node) (restart func(), err error) {
	restart, _ = c.Kill(nodes)
	for _, n := range nodes {
		n.mu.Lock()
		err = errors.Join(err, n.erase())
		n.mu.Unlock()
	}
	return restart, err
}

func (n *Node) erase() error {
	dir, err := os.Open(n.dataDir())
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir.Name(), name)))
	}
	// Without the sync, a later power cut would bring the data back.
	return errors.Join(err, dir.Sync())
}

// Corrupt kills the node, has damage change its data, starts it once, and then wipes
// it as [Cluster.Wipe] does. refused is whether the node exited with the expected
// message. If damage returns certain, a successful start is an incident.
func (c *Cluster) Corrupt(n *Node, damage func(dir string) (certain bool, err error)) (restart func(), refused bool, err error) {
	restart, _ = c.Kill([]*Node{n})
	// The lock keeps a power cut from undoing the damage before the node has read it.
	n.mu.Lock()
	defer n.mu.Unlock()
	certain, err := damage(n.dataDir())
	if err == nil {
		err = n.launch(damageMessage)
		if n.child.alive() {
			n.child.Kill()
		}
		if err == nil && certain {
			c.Report(n.Name(), "started on damaged data")
		}
		refused, err = err != nil && n.child.failedAsExpected, nil
	}
	return restart, refused, errors.Join(err, n.erase())
}

// FillDisks makes every write of the nodes' processes fail, and keeps the nodes
// down once they exit. free kills those that still run, restarts the nodes, and reports
// whether any process exited with the expected message.
func (c *Cluster) FillDisks(nodes []*Node) (free func() (took bool)) {
	var filled []*child
	for _, n := range nodes {
		if p := n.hold(); p != nil {
			n.mu.Lock()
			p.expectedFailure.Store(fullMessage)
			p.send(command{Skew: n.skew, FillDisk: true})
			n.mu.Unlock()
			filled = append(filled, p)
		}
	}
	return func() (took bool) {
		// A node that is paused or cut off may have had nothing to write.
		deadline := time.Now().Add(time.Second)
		for _, p := range filled {
			select {
			case <-p.Done():
			case <-time.After(time.Until(deadline)):
				p.Kill()
			}
			took = took || p.failedAsExpected
		}
		each(nodes, (*Node).release)
		return took
	}
}

// StallDisks makes the writes of the nodes' running processes wait, as under fsfreeze,
// until the given time has passed. The function returned tells whether any process
// has acknowledged the stall.
//
// It does not use fsfreeze itself: if the harness were killed, the file system would
// stay frozen, and the processes that are blocked on it could not die.
func (c *Cluster) StallDisks(nodes []*Node, lasting time.Duration) (took func() bool) {
	var acked []func() bool
	for _, n := range nodes {
		n.mu.Lock()
		if p := n.child; p.alive() {
			number := p.send(command{Skew: n.skew, StallUntil: time.Now().Add(lasting)})
			acked = append(acked, func() bool { return p.acked.Load() >= number })
		}
		n.mu.Unlock()
	}
	return func() bool { return slices.ContainsFunc(acked, func(has func() bool) bool { return has() }) }
}
