package peer

import (
	"fmt"
	"net/url"
	"strconv"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
)

// Member is what a node says of itself.
type Member struct {
	// ID is made with the node's log and lost with it.
	ID   raft.ServerID `json:"id"`
	Name string        `json:"name"`
	// Endpoint is where clients reach it, and PeerAddress where members do.
	Endpoint    string `json:"endpoint"`
	PeerAddress string `json:"peerAddress"`
	// Version is the newest command version that it understands.
	Version fsm.Version `json:"version"`
}

// Address packs all of m into a Raft address. Raft's configuration is thereby
// the one table of members, and is known at start, before there is a leader.
func (m Member) Address() raft.ServerAddress {
	return raft.ServerAddress(url.Values{
		"id":       {string(m.ID)},
		"name":     {m.Name},
		"endpoint": {m.Endpoint},
		"peer":     {m.PeerAddress},
		"version":  {fmt.Sprint(m.Version)},
	}.Encode())
}

// MemberAt is the inverse of [Member.Address]. An empty address gives the zero Member.
func MemberAt(address raft.ServerAddress) Member {
	fields, _ := url.ParseQuery(string(address))
	version, _ := strconv.ParseUint(fields.Get("version"), 10, 32)
	return Member{
		ID:          raft.ServerID(fields.Get("id")),
		Name:        fields.Get("name"),
		Endpoint:    fields.Get("endpoint"),
		PeerAddress: fields.Get("peer"),
		Version:     fsm.Version(version),
	}
}
