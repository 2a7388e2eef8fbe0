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
	// Founders are the cluster's first members, in any order.
	Founders []Member
	// Restore identifies the backup and the skips from which the cluster starts. It is
	// empty for a cluster that starts with no state.
	Restore string
}

// CheckBootstrap returns the ID of the cluster that cfg describes, or the reason why this
// node would not take part. It changes nothing.
//
// The ID is a digest of cfg.Restore and the founders' member IDs. A second attempt with
// the same disks therefore resumes the first. If a founder's disk has been wiped in
// between, the ID differs and the founders that have already joined refuse it, so a wiped
// node cannot bootstrap the same cluster again.
func (n *Node) CheckBootstrap(cfg BootstrapConfig) (string, error) {
	founders := byName(cfg.Founders)
	if size := len(founders); size != 1 && size != 3 && size != 5 {
		return "", ids.ErrInvalid.Errorf("a cluster is formed from 3 or 5 nodes, or from 1 for trying things out, not from %d", size)
	}
	if !slices.ContainsFunc(founders, func(m Member) bool { return m.ID == n.self.ID }) {
		return "", ids.ErrConflict.Errorf("node %s is not among the founders", n.self.Name)
	}
	digest := sha256.New()
	fmt.Fprintln(digest, cfg.Restore)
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

// checkDistinct refuses two members that share an ID, a name or a peer address.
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

// Bootstrap makes this node a founder of a new cluster, and returns the cluster's ID. It
// must be called on every founder, and may be repeated. The first founder by name starts
// as the only voter, and adds the others as they come up.
func (n *Node) Bootstrap(cfg BootstrapConfig) (string, error) { return n.Restore(cfg, nil) }

// Restore is Bootstrap for a cluster that starts from a backup. state is the output of
// [fsm.Recover]. It must be given to the first founder by name and to no other; the others
// receive it as a Raft snapshot.
func (n *Node) Restore(cfg BootstrapConfig, state io.Reader) (string, error) {
	n.joining.Lock()
	defer n.joining.Unlock()
	id, err := n.CheckBootstrap(cfg)
	if err != nil || n.ClusterID() == id {
		return id, err
	}
	founders := byName(cfg.Founders)
	if needed := cfg.Restore != "" && founders[0].ID == n.self.ID; needed != (state != nil) {
		return "", ids.ErrInvalid.Errorf("the state of a restored cluster goes to its first founder, %s, and to no other node", founders[0].Name)
	}
	var addresses []raft.ServerAddress
	for _, m := range founders {
		addresses = append(addresses, m.Address())
	}
	return id, n.joinAndStart(id, addresses, state)
}

// Join makes an empty node part of an existing cluster, and does nothing if the node is
// already in it. The node then accepts that cluster's connections, but it is not a member
// until the leader runs [Leadership.Add].
func (n *Node) Join(cluster string) error {
	n.joining.Lock()
	defer n.joining.Unlock()
	switch current := n.ClusterID(); current {
	case cluster:
		return nil
	case "":
		return n.joinAndStart(cluster, nil, nil)
	default:
		return ids.ErrConflict.Errorf("node %s belongs to another cluster, %s: a new member needs an empty data directory", n.self.Name, current)
	}
}

// joinAndStart stores the cluster's ID and starts Raft. founders is nil for a node that
// joins later, and state is nil except on the first founder of a restored cluster. The
// caller holds n.joining.
//
// Invariant: the node is empty until the single write that stores the cluster's ID. After
// a crash before that write, the next attempt removes what this one left behind.
func (n *Node) joinAndStart(cluster string, founders []raft.ServerAddress, state io.Reader) error {
	if n.ctx.Err() != nil {
		return errStopping
	}
	err := n.dir.RemoveInitialSnapshot()
	if err == nil && state != nil {
		err = n.dir.WriteInitialSnapshot(raft.Server{ID: n.self.ID, Address: n.self.Address()}, func(snapshot io.Writer) error {
			return fsm.CheckRecovered(io.TeeReader(state, snapshot))
		})
	}
	if err != nil {
		return err
	}
	if err = n.dir.SetCluster(cluster, founders); err == nil {
		err = n.startRaft(false)
	}
	if err != nil {
		n.stop(err)
		return err
	}
	n.log.Info("joined a cluster", "cluster", cluster)
	return nil
}

// FoundedWith reports whether every founder understood a feature when the cluster was formed. A
// node that joined later cannot tell, and reports false.
func (l *Leadership) FoundedWith(feature fsm.Feature) bool {
	founders := l.node.dir.Identity().Founders
	return len(founders) > 0 && !slices.ContainsFunc(founders, func(address raft.ServerAddress) bool {
		return peer.ParseAddress(address).Version < feature.Since
	})
}

// finishBootstrap makes every founder a voter, and then commits [fsm.Open], after which
// the cluster serves. Every founder stores the list of founders, so whichever leads next
// can finish the job.
func (l *Leadership) finishBootstrap() error {
	for _, address := range l.node.dir.Identity().Founders {
		if err := l.addVoter(l.ctx, peer.ParseAddress(address)); err != nil {
			return err
		}
	}
	if _, err := l.Commit([]fsm.Command{&fsm.Open{}}); err != nil {
		return err
	}
	l.node.log.Info("the cluster is open")
	return nil
}
