package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// What a node must say as it exits: the cause, and then the cure.
var (
	damageMessage = regexp.MustCompile(`(?s)damaged.*replace`)
	fullMessage   = regexp.MustCompile(`(?s)file too large.*space`)
)

// dataDir is the harness's path to the node's data. It needs n.mu.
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
	// Or a power cut would bring the data back.
	return errors.Join(err, dir.Sync())
}

// Corrupt is [Cluster.Wipe] for a node that is first started once on damaged
// data. It is an incident if the node accepts damage that is certain to matter.
func (c *Cluster) Corrupt(n *Node, damage func(dir string) (certain bool, err error)) (restart func(), refused bool, err error) {
	restart, _ = c.Kill([]*Node{n})
	// No power cut may undo the damage before the node has met it.
	n.mu.Lock()
	defer n.mu.Unlock()
	certain, err := damage(n.dataDir())
	if err == nil {
		err = n.launch(damageMessage)
		if n.process.alive() {
			n.process.kill()
		}
		if err == nil && certain {
			c.Report(n.Name(), "started on damaged data")
		}
		refused, err = err != nil && n.process.excused, nil
	}
	return restart, refused, errors.Join(err, n.erase())
}

// FillDisks makes every write of the nodes' processes fail, and keeps the nodes
// down once they exit. free reports whether one exited with the cause and the cure.
func (c *Cluster) FillDisks(nodes []*Node) (free func() (took bool)) {
	var filled []*process
	for _, n := range nodes {
		if p := n.hold(); p != nil {
			n.mu.Lock()
			p.excuse.Store(fullMessage)
			p.send(order{Skew: n.skew, FillDisk: true})
			n.mu.Unlock()
			filled = append(filled, p)
		}
	}
	return func() (took bool) {
		// A node that is paused or cut off may have had nothing to write.
		deadline := time.Now().Add(time.Second)
		for _, p := range filled {
			select {
			case <-p.done:
			case <-time.After(time.Until(deadline)):
				p.kill()
			}
			took = took || p.excused
		}
		each(nodes, (*Node).release)
		return took
	}
}
