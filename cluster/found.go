package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// BootstrapConfig describes a new cluster.
type BootstrapConfig struct {
	Founders []Member
	// Restore names the backup and the skips with which it begins, if any.
	Restore string
}

// CheckBootstrap returns the identity of the cluster that f would form,
// or why this node would not take part.
//
// That identity is a digest of the founders' own. A second attempt with the
// same disks therefore resumes the first, and one with a wiped disk among them
// is another cluster, which those already enlisted refuse.
func (n *Node) CheckBootstrap(f BootstrapConfig) (string, error) {
	founders := byName(f.Founders)
	if size := len(founders); size != 1 && size != 3 && size != 5 {
		return "", ids.ErrInvalid.Errorf("a cluster is formed from 3 or 5 nodes, or from 1 for trying things out, not from %d", size)
	}
	if !slices.ContainsFunc(founders, func(m Member) bool { return m.ID == n.self.ID }) {
		return "", ids.ErrConflict.Errorf("node %s is not among the founders", n.self.Name)
	}
	digest := sha256.New()
	fmt.Fprintln(digest, f.Restore)
	for i, m := range founders {
		for _, other := range founders[:i] {
			if err := checkDistinct(m, other); err != nil {
				return "", err
			}
		}
		fmt.Fprintln(digest, m.ID)
	}
	id := hex.EncodeToString(digest.Sum(nil)[:8])
	if current := n.ClusterID(); current != "" && current != id {
		return "", ids.ErrConflict.Errorf("node %s already belongs to cluster %s, which these nodes did not found together", n.self.Name, current)
	}
	return id, nil
}

func checkDistinct(a, b Member) error {
	switch {
	case a.ID == b.ID:
		return ids.ErrInvalid.Errorf("node %s is listed twice, or its data directory is a copy of another's", a.Name)
	case a.Name == b.Name:
		return ids.ErrInvalid.Errorf("two nodes are named %s: give each its own --name", a.Name)
	case a.PeerAddress == b.PeerAddress:
		return ids.ErrInvalid.Errorf("nodes %s and %s both advertise the peer address %s: give each its own --advertise-peer",
			a.Name, b.Name, a.PeerAddress)
	}
	return nil
}

func byName(members []Member) []Member {
	return slices.SortedFunc(slices.Values(members), func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
}

// Bootstrap enlists this node as a founder and returns the cluster's identity. The
// first founder by name bootstraps alone, and adds the others as they are enlisted.
func (n *Node) Bootstrap(f BootstrapConfig) (string, error) { return n.Restore(f, nil) }

// Restore is Bootstrap with the state that [fsm.Recover] has made. The first founder
// of a restored cluster needs it, and passes it on to the others.
func (n *Node) Restore(f BootstrapConfig, state io.Reader) (string, error) {
	n.enlisting.Lock()
	defer n.enlisting.Unlock()
	id, err := n.CheckBootstrap(f)
	if err != nil || n.ClusterID() == id {
		return id, err
	}
	founders := byName(f.Founders)
	if needed := f.Restore != "" && founders[0].ID == n.self.ID; needed != (state != nil) {
		return "", ids.ErrInvalid.Errorf("the state of a restored cluster goes to its first founder, %s, and to no other node", founders[0].Name)
	}
	var addresses []raft.ServerAddress
	for _, m := range founders {
		addresses = append(addresses, m.Address())
	}
	return id, n.enlist(id, addresses, state)
}

// enlist needs n.enlisting. Until its one write that names the cluster, the node
// is still empty.
func (n *Node) enlist(cluster string, founders []raft.ServerAddress, state io.Reader) error {
	if n.ctx.Err() != nil {
		return errStopping
	}
	err := n.dir.Unseed()
	if err == nil && state != nil {
		err = n.dir.Seed(raft.Server{ID: n.self.ID, Address: n.self.Address()}, func(seed io.Writer) error {
			return fsm.CheckRecovered(io.TeeReader(state, seed))
		})
	}
	if err != nil {
		return err
	}
	if err = n.dir.Enlist(cluster, founders); err == nil {
		err = n.startRaft()
	}
	if err != nil {
		n.stop(err)
		return err
	}
	n.log.Info("enlisted", "cluster", cluster)
	return nil
}

// finishFounding gives every founder its vote and then opens the cluster. Any
// founder that comes to lead carries on from where the last one stopped.
func (t *Term) finishFounding() error {
	for _, address := range t.node.dir.Identity().Founders {
		if err := t.admit(t.ctx, peer.MemberAt(address)); err != nil {
			return err
		}
	}
	if _, err := t.Commit([]fsm.Command{&fsm.Open{}}); err != nil {
		return err
	}
	t.node.log.Info("the cluster is open")
	return nil
}
