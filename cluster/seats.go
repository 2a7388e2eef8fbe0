package cluster

import (
	"cmp"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/peer"
)

// seat is a member's place in Raft's configuration.
type seat struct {
	Member
	voter bool
}

// seats returns the latest configuration, ordered by name.
func (n *Node) seats() []seat {
	servers := n.servers()
	seats := make([]seat, len(servers))
	for i, server := range servers {
		seats[i] = seat{Member: peer.MemberAt(server.Address), voter: server.Suffrage == raft.Voter}
	}
	slices.SortFunc(seats, func(a, b seat) int { return cmp.Compare(a.Name, b.Name) })
	return seats
}

func (n *Node) servers() []raft.Server {
	if r := n.raft.Load(); r != nil {
		return r.GetConfiguration().Configuration().Servers
	}
	return nil
}
