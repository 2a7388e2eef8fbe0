package rpc

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var roles = map[cluster.Role]idraftv1.MemberRole{
	cluster.Leader:      idraftv1.MemberRole_MEMBER_ROLE_LEADER,
	cluster.Follower:    idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER,
	cluster.Learner:     idraftv1.MemberRole_MEMBER_ROLE_LEARNER,
	cluster.Unreachable: idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE,
}

// statusService adds Status to adminService. Status says what the node's probes say, which
// depends on the Server's tokens too.
type statusService struct {
	*adminService
	ready func() error
}

func (s statusService) Status(ctx context.Context, req *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	caller, err := s.limitsOf(ctx)
	if err == nil && req.GetStateHash() { // it makes every member read all its state
		err = caller.MayAdminister()
	}
	if err != nil {
		return nil, err
	}
	meta := s.node.State().Meta()
	resp := &idraftv1.StatusResponse{
		Self: formatMember(s.node.Self()), Cluster: s.node.ClusterID(), CommandVersion: uint32(meta.Version), Guarded: meta.Guarded,
		Time: s.clock(), TokensRequired: s.node.TokensRequired(),
	}
	reports := s.node.Reports
	if req.GetSelfOnly() {
		reports = s.node.OwnReports
	}
	var health *archive.Health
	for _, report := range reports(req.GetStateHash()) {
		health = cmp.Or(report.Archive, health)
		if report.LacksAdminToken && report.Problem == "" {
			report.Problem = adminTokenMissing
		}
		resp.Members = append(resp.Members, &idraftv1.MemberStatus{
			Member:         formatMember(report.Member),
			Role:           roles[report.Role],
			Term:           uint64(report.Term),
			AppliedIndex:   report.Applied,
			Ready:          report.Problem == "",
			Release:        report.Release,
			StateHash:      report.StateHash,
			Voter:          report.Voter,
			Problem:        report.Problem,
			Stalled:        report.Stalled,
			Rewound:        report.Rewound,
			ArchiveProblem: report.ArchiveProblem,
			ClockOffset:    durationpb.New(report.ClockOffset),
		})
	}
	if resp.Archive = formatArchive(meta.Archive, health); resp.Archive != nil {
		resp.Archive.LeastHeadroomSequence = shownName(caller, resp.GetArchive().GetLeastHeadroomSequence())
	}
	if h := s.node.Halted(); h != nil {
		resp.Halt = &idraftv1.Halt{Cause: h.Cause, Member: h.Member, Time: timestamppb.New(h.Time), ByArchive: h.ByArchive}
	}
	if a := s.node.Alarm(); a != nil {
		resp.Alarm = &idraftv1.Alarm{Token: a.Token, Sequence: a.Sequence, Member: a.Member, Time: timestamppb.New(a.Time)}
		if !caller.Covers(a.Sequence) {
			resp.Alarm.Token, resp.Alarm.Sequence = hiddenName, hiddenName
		}
	}
	if err := s.ready(); err != nil {
		resp.Problem = err.Error()
	}
	return resp, nil
}

// Found makes this empty node one of the founders that bootstrap a new cluster. A dry
// run only checks that it could.
func (s *adminService) Found(_ context.Context, req *idraftv1.FoundRequest) (*idraftv1.FoundResponse, error) {
	config, err := parseBootstrap(req)
	if err != nil {
		return nil, err
	}
	bootstrap := s.node.Bootstrap
	if req.GetDryRun() {
		bootstrap = s.node.CheckBootstrap
	}
	id, err := bootstrap(config)
	return &idraftv1.FoundResponse{Cluster: id}, err
}

func parseBootstrap(req *idraftv1.FoundRequest) (cluster.BootstrapConfig, error) {
	config := cluster.BootstrapConfig{Restore: req.GetRestoreId()}
	for _, m := range req.GetFounders() {
		founder, err := parseMember(m)
		if err != nil {
			return config, err
		}
		config.Founders = append(config.Founders, founder)
	}
	return config, nil
}

func (s *adminService) Join(_ context.Context, req *idraftv1.JoinRequest) (*idraftv1.JoinResponse, error) {
	if ids.CheckKey(req.GetCluster()) != nil {
		return nil, ids.ErrInvalid.Errorf("the cluster must be named as a member's Status names it")
	}
	return new(idraftv1.JoinResponse), s.node.Join(req.GetCluster())
}

func (s *adminService) AddMember(ctx context.Context, req *idraftv1.AddMemberRequest) (*idraftv1.AddMemberResponse, error) {
	m, err := parseMember(req.GetMember())
	if err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_AddMember_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.AddMemberResponse, error) {
			return new(idraftv1.AddMemberResponse), leader.Leadership().Add(ctx, m, cluster.MemberID(req.GetReplaces()))
		})
}

func (s *adminService) RemoveMember(ctx context.Context, req *idraftv1.RemoveMemberRequest) (*idraftv1.RemoveMemberResponse, error) {
	return onLeader(ctx, s.router, idraftv1.AdminService_RemoveMember_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.RemoveMemberResponse, error) {
			return new(idraftv1.RemoveMemberResponse), leader.Leadership().Remove(ctx, cluster.MemberID(req.GetId()))
		})
}

func (s *adminService) TransferLeader(ctx context.Context, req *idraftv1.TransferLeaderRequest) (*idraftv1.TransferLeaderResponse, error) {
	return onLeader(ctx, s.router, idraftv1.AdminService_TransferLeader_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.TransferLeaderResponse, error) {
			return new(idraftv1.TransferLeaderResponse), leader.Leadership().Transfer(ctx, cluster.MemberID(req.GetId()))
		})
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
