package view

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// Status is the cluster as one node sees it.
type Status struct {
	// Cluster is empty if the node is.
	Cluster string `json:"cluster"`
	// Node names the node that was asked.
	Node string `json:"node"`
	// Problem says why that node cannot serve.
	Problem string   `json:"problem,omitempty"`
	Members []Member `json:"members"`
}

// Member is a member and its progress, which is zero if it is unreachable.
type Member struct {
	Name         string `json:"name"`
	Endpoint     string `json:"endpoint"`
	Role         string `json:"role"`
	ID           string `json:"id"`
	PeerAddress  string `json:"peer_address"`
	Term         uint64 `json:"term"`
	AppliedIndex uint64 `json:"applied_index"`
	Ready        bool   `json:"ready"`
	Release      string `json:"release"`
	// ClockOffsetMillis is how far its clock is ahead of cluster time, or nil if that is unknown.
	ClockOffsetMillis *float64 `json:"clock_offset_ms"`
}

// NewStatus returns the JSON form of s.
func NewStatus(s *idraftv1.StatusResponse) Status {
	v := Status{Cluster: s.GetCluster(), Node: s.GetSelf().GetName(), Problem: s.GetProblem(), Members: []Member{}}
	for _, m := range s.GetMembers() {
		v.Members = append(v.Members, Member{
			Name:              m.GetMember().GetName(),
			Endpoint:          m.GetMember().GetEndpoint(),
			Role:              enumName(m.GetRole().String(), "ROLE_"),
			ID:                m.GetMember().GetId(),
			PeerAddress:       m.GetMember().GetPeerAddress(),
			Term:              m.GetTerm(),
			AppliedIndex:      m.GetAppliedIndex(),
			Ready:             m.GetReady(),
			Release:           m.GetRelease(),
			ClockOffsetMillis: toMillis(m.GetClockOffset()),
		})
	}
	return v
}

func toMillis(d *durationpb.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(float64(d.AsDuration().Microseconds()) / 1000)
}
