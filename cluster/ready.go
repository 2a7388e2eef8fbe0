package cluster

import (
	"slices"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

// Why a node cannot serve.
var (
	ErrEmpty = ids.ErrUnavailable.Errorf("the node is empty and belongs to no cluster: " +
		"bring it into one with `idraft member add` or `replace`, restore one with `idraft snapshot restore`, " +
		"or form a new one with `idraft cluster init`")
	ErrNotMember = ids.ErrUnavailable.Errorf("the node is not a member: it has been removed, or is yet to be added")
	ErrNoLeader  = ids.ErrUnavailable.Errorf("no leader: an election is under way, " +
		"or a majority of the members is down or out of reach (see `idraft status`)")
	errNotOpen = ids.ErrUnavailable.Errorf("the cluster is still being formed: " +
		"if `idraft cluster init` was cut off, run it again")
	errBehind = ids.ErrUnavailable.Errorf("the node is catching up with the leader")
)

// Ready returns why the node is not caught up and able to serve, or nil.
func (n *Node) Ready() error {
	leader, stalled := n.View().Leader.ID, n.stalled()
	switch {
	case n.leaving.Load() || n.ctx.Err() != nil:
		return errStopping
	case n.raft.Load() == nil:
		return ErrEmpty
	case n.Removed():
		return ErrNotMember
	case stalled != nil:
		return stalled
	case leader == "":
		return ErrNoLeader
	case n.term.Load() != nil:
		return nil
	case n.founding():
		return errNotOpen
	case leader == n.self.ID || !n.caughtUp.Load():
		return errBehind
	}
	return nil
}

// Removed reports whether the node knows of members and is not among them.
func (n *Node) Removed() bool {
	servers := n.servers()
	return len(servers) > 0 && !slices.ContainsFunc(servers, func(s raft.Server) bool { return s.ID == n.self.ID })
}

// founding tells a cluster that is not open from a state that is yet to be replayed.
func (n *Node) founding() bool {
	meta := n.state.Meta()
	return !meta.Open && meta.Index > 0
}

// WhyNotLeading explains to a client why this node has no Term to answer in.
func (n *Node) WhyNotLeading() error {
	if n.View().Leader.ID == n.self.ID && n.founding() {
		return errNotOpen
	}
	return ErrNoLeader
}
