package view

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// Status is the cluster as one node sees it.
type Status struct {
	// Cluster is "" if the node belongs to no cluster yet.
	Cluster string `json:"cluster"`
	// Node names the node that was asked.
	Node string `json:"node"`
	// Problem says why that node cannot serve.
	Problem string   `json:"problem,omitempty"`
	Members []Member `json:"members"`
	// Quorum is nil if the node belongs to no cluster yet.
	Quorum *Quorum `json:"quorum,omitempty"`
	// CommandVersion is the highest that the cluster has used, and so the least
	// that a member's release must understand.
	CommandVersion uint32 `json:"command_version,omitempty"`
	// Guarded is whether the guard that a restore sets is in place.
	Guarded bool `json:"guarded,omitempty"`
	// TokensRequired is whether a member without an admin token file refuses callers
	// that have no token.
	TokensRequired bool `json:"tokens_required,omitempty"`
	// Archive is nil if the cluster has none.
	Archive *Archive `json:"archive,omitempty"`
	// Halt and Alarm are nil if there is none.
	Halt  *Halt  `json:"halt,omitempty"`
	Alarm *Alarm `json:"alarm,omitempty"`
	// Conflicts describes the signs that the nodes are not one cluster with one leader.
	Conflicts []string `json:"conflicts,omitempty"`
	// Endpoints is set only by [NewSurvey].
	Endpoints []Endpoint `json:"endpoints,omitempty"`
}

// Quorum is how near the cluster is to losing its majority.
type Quorum struct {
	Voters int `json:"voters"`
	Needed int `json:"needed"`
	Ready  int `json:"ready"`
	// Spare is how many more failures the cluster can take.
	Spare int `json:"spare"`
	// Lost is whether too few voters answer to elect a leader.
	Lost bool `json:"lost"`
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
	// Lag is how many entries it is behind the member that has applied most.
	Lag   uint64 `json:"lag"`
	Voter bool   `json:"voter"`
	Ready bool   `json:"ready"`
	// Stalled is whether it answers and yet makes no progress.
	Stalled bool `json:"stalled,omitempty"`
	// Rewound is whether it has lost entries that it once stored, and waits for a leader
	// to catch it up.
	Rewound bool `json:"rewound,omitempty"`
	// Problem says why it is not ready, or cannot be reached.
	Problem string `json:"problem,omitempty"`
	// ArchiveProblem says why it cannot use the cluster's archive.
	ArchiveProblem string `json:"archive_problem,omitempty"`
	Release        string `json:"release"`
	// CommandVersion is the newest that it understands.
	CommandVersion uint32 `json:"command_version"`
	// ClockOffsetMillis is how far its clock is ahead of cluster time, or nil if that is unknown.
	ClockOffsetMillis *float64 `json:"clock_offset_ms"`
}

// NewStatus returns the JSON form of s.
func NewStatus(s *idraftv1.StatusResponse) Status {
	v := Status{
		Cluster: s.GetCluster(), Node: s.GetSelf().GetName(), Problem: s.GetProblem(), Members: []Member{},
		Quorum: newQuorum(s.GetMembers()), CommandVersion: s.GetCommandVersion(), Guarded: s.GetGuarded(),
		TokensRequired: s.GetTokensRequired(), Halt: newHalt(s.GetHalt(), ""), Alarm: newAlarm(s.GetAlarm(), ""), Conflicts: conflicts(s),
		Archive: NewArchive(s.GetArchive(), s.GetTime().AsTime()),
	}
	var highest uint64
	for _, m := range s.GetMembers() {
		highest = max(highest, m.GetAppliedIndex())
	}
	for _, m := range s.GetMembers() {
		member := Member{
			Name:              m.GetMember().GetName(),
			Endpoint:          m.GetMember().GetEndpoint(),
			Role:              enumName(m.GetRole().String(), "MEMBER_ROLE_"),
			ID:                m.GetMember().GetId(),
			PeerAddress:       m.GetMember().GetPeerAddress(),
			Term:              m.GetTerm(),
			AppliedIndex:      m.GetAppliedIndex(),
			Voter:             m.GetVoter(),
			Ready:             m.GetReady(),
			Stalled:           m.GetStalled(),
			Rewound:           m.GetRewound(),
			Problem:           m.GetProblem(),
			ArchiveProblem:    m.GetArchiveProblem(),
			Release:           m.GetRelease(),
			CommandVersion:    m.GetMember().GetCommandVersion(),
			ClockOffsetMillis: toMillis(m.GetClockOffset()),
		}
		if m.GetRole() != idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE {
			member.Lag = highest - m.GetAppliedIndex()
		}
		v.Members = append(v.Members, member)
	}
	return v
}

func newQuorum(members []*idraftv1.MemberStatus) *Quorum {
	var q Quorum
	var answering int
	for _, m := range members {
		if !m.GetVoter() {
			continue
		}
		q.Voters++
		if m.GetRole() != idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE {
			answering++
		}
		if m.GetReady() {
			q.Ready++
		}
	}
	if q.Voters == 0 {
		return nil
	}
	q.Needed = q.Voters/2 + 1
	q.Spare = max(0, q.Ready-q.Needed)
	// If any voter is ready it has a leader, and so a quorum exists, even though the node
	// that was asked cannot reach enough members itself.
	q.Lost = answering < q.Needed && q.Ready == 0
	return &q
}

func toMillis(d *durationpb.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(float64(d.AsDuration().Microseconds()) / 1000)
}
