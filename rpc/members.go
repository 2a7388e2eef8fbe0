package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var roles = map[cluster.Role]idraftv1.Role{
	cluster.Leader:      idraftv1.Role_ROLE_LEADER,
	cluster.Follower:    idraftv1.Role_ROLE_FOLLOWER,
	cluster.Learner:     idraftv1.Role_ROLE_LEARNER,
	cluster.Unreachable: idraftv1.Role_ROLE_UNREACHABLE,
}

func (s *adminService) Status(_ context.Context, req *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	resp := &idraftv1.StatusResponse{Self: formatMember(s.node.Self()), Cluster: s.node.ClusterID()}
	reports := s.node.Reports
	if req.GetSelfOnly() {
		reports = s.node.OwnReports
	}
	for _, report := range reports(req.GetStateHash()) {
		resp.Members = append(resp.Members, &idraftv1.MemberStatus{
			Member:       formatMember(report.Member),
			Role:         roles[report.Role],
			Term:         uint64(report.Term),
			AppliedIndex: report.Applied,
			Ready:        report.Problem == "",
			Release:      report.Release,
			StateHash:    report.StateHash,
			ClockOffset:  durationpb.New(report.ClockOffset),
		})
	}
	if err := s.node.Ready(); err != nil {
		resp.Problem = err.Error()
	}
	return resp, nil
}

func (s *adminService) Found(_ context.Context, req *idraftv1.FoundRequest) (*idraftv1.FoundResponse, error) {
	founders := make([]cluster.Member, len(req.GetFounders()))
	for i, m := range req.GetFounders() {
		var err error
		if founders[i], err = parseMember(m); err != nil {
			return nil, err
		}
	}
	found := s.node.Found
	if req.GetDryRun() {
		found = s.node.CheckFounders
	}
	id, err := found(founders)
	return &idraftv1.FoundResponse{Cluster: id}, err
}

func formatMember(m cluster.Member) *idraftv1.Member {
	return &idraftv1.Member{
		Id:             string(m.ID),
		Name:           m.Name,
		Endpoint:       m.Endpoint,
		PeerAddress:    m.PeerAddress,
		CommandVersion: uint32(m.Version),
	}
}

func parseMember(m *idraftv1.Member) (cluster.Member, error) {
	if m.GetId() == "" || m.GetName() == "" || m.GetPeerAddress() == "" {
		return cluster.Member{}, ids.ErrInvalid.Errorf("a member needs an id, a name and a peer address, as its Status gives them")
	}
	return cluster.Member{
		ID:          cluster.MemberID(m.GetId()),
		Name:        m.GetName(),
		Endpoint:    m.GetEndpoint(),
		PeerAddress: m.GetPeerAddress(),
		Version:     fsm.Version(m.GetCommandVersion()),
	}, nil
}
