package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/internal/ports"
)

// copyMessage is what a node says when it is turned away as a copy.
var copyMessage = regexp.MustCompile(`is a copy of member`)

// Copies are copies of some nodes' data directories, all of one moment.
type Copies struct {
	cluster *Cluster
	nodes   []*Node
	// root has a directory for each node, by its name.
	root string
}

// Copy copies the data of running nodes, as a snapshot of their volumes would. It pauses
// all of them first, so that no copy knows of anything that another lacks. No other fault
// may be under way on them. The caller must call [Copies.Remove].
func (c *Cluster) Copy(nodes []*Node) (*Copies, error) {
	root, err := os.MkdirTemp(c.cfg.Dir, "copies-")
	if err != nil {
		return nil, err
	}
	copies := &Copies{cluster: c, nodes: nodes, root: root}
	resume, _ := c.Pause(nodes)
	defer resume()
	for _, n := range nodes {
		n.mu.Lock()
		err = errors.Join(err, n.child.AwaitPaused(startStopTimeout), os.CopyFS(copies.dir(n), os.DirFS(n.dataDir())))
		n.mu.Unlock()
	}
	if err != nil {
		copies.Remove()
		return nil, err
	}
	return copies, nil
}

func (c *Copies) dir(n *Node) string { return filepath.Join(c.root, n.Name()) }

// Remove deletes the copies.
func (c *Copies) Remove() { _ = os.RemoveAll(c.root) }

// PutBack kills the nodes and replaces their data with the copies. They stay down until
// restart is called, which must be done even after an error.
func (c *Copies) PutBack() (restart func(), err error) {
	restart, _ = c.cluster.Kill(c.nodes)
	for _, n := range c.nodes {
		n.mu.Lock()
		// Without the sync, a later power cut would damage the data.
		err = errors.Join(err, n.erase(), os.CopyFS(n.dataDir(), os.DirFS(c.dir(n))), syncTree(n.dataDir()))
		n.mu.Unlock()
	}
	return restart, err
}

func syncTree(root string) error {
	return filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}

// Clones are nodes that run on [Copies], at addresses of their own. Their logs are
// NAME-copy.log.
type Clones []*Node

// Clone prepares a node on each copy. If knowEachOther, each is given the peer addresses
// of the rest, as by --peers. The caller must call [Clones.Close].
func (c *Copies) Clone(knowEachOther bool) (clones Clones, err error) {
	for _, member := range c.nodes {
		n := &Node{cluster: c.cluster, isCopy: true, dir: c.dir(member)}
		clones = append(clones, n)
		if n.ports, err = ports.Reserve(2); err != nil {
			clones.Close()
			return nil, err
		}
		// The longest timeout lets the member answer in time on a busy machine.
		n.spec = spec{
			Name: member.Name(), DataDir: n.dir, Listen: n.ports.Addresses[0], PeerListen: n.ports.Addresses[1],
			ElectionTimeout: slowTimeout, SnapshotEvery: member.spec.SnapshotEvery,
		}
		if n.log, err = os.OpenFile(filepath.Join(c.cluster.cfg.Dir, n.label()+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
			clones.Close()
			return nil, err
		}
	}
	for _, n := range clones {
		for _, other := range clones {
			if knowEachOther && other != n {
				n.spec.Peers = append(n.spec.Peers, other.spec.PeerListen)
			}
		}
	}
	return clones, nil
}

// Start starts the clones at once, and reports whether all were turned away as copies.
// One that still runs after limit is killed, and is an incident.
func (clones Clones) Start(limit time.Duration) (turnedAway bool) {
	var stayed atomic.Bool
	each(clones, func(n *Node) {
		n.mu.Lock()
		defer n.mu.Unlock()
		_ = n.launch(copyMessage) // it may exit before or after it has started
		if n.child == nil {
			stayed.Store(true)
			return
		}
		select {
		case <-n.child.Done():
		case <-time.After(limit):
			n.child.Kill()
			n.cluster.Report(n.label(), fmt.Sprintf("was not turned away in %v", limit))
		}
		if !n.child.failedAsExpected {
			stayed.Store(true)
		}
	})
	return !stayed.Load()
}

// Close removes the clones and their data.
func (clones Clones) Close() { each(clones, func(n *Node) { _ = n.close() }) }
