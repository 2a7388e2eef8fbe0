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

// votersExcept returns all voters but one, and how many of all voters are a majority.
func (n *Node) votersExcept(id MemberID) (others []seat, quorum int) {
	voters := slices.DeleteFunc(n.seats(), func(s seat) bool { return !s.voter })
	quorum = len(voters)/2 + 1
	return slices.DeleteFunc(voters, func(s seat) bool { return s.ID == id }), quorum
}

func (n *Node) servers() []raft.Server {
	if r := n.raft.Load(); r != nil {
		return r.GetConfiguration().Configuration().Servers
	}
	return nil
}
