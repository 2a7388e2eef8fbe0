package rpc

import (
	"context"
	"io"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func (s *adminService) EnableArchive(ctx context.Context, req *idraftv1.EnableArchiveRequest) (*idraftv1.EnableArchiveResponse, error) {
	// A leader of the first release would not know the method.
	if err := s.node.Require(fsm.ArchiveFeature); err != nil {
		return nil, err
	}
	given := req.GetSettings()
	settings := fsm.ArchiveSettings{
		URL: given.GetUrl(), Headroom: given.GetHeadroom().AsDuration(), Interval: given.GetInterval().AsDuration(), Keep: given.GetKeep().AsDuration(),
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_EnableArchive_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.EnableArchiveResponse, error) {
			keeper := leader.Leadership().Archive()
			if err := keeper.Enable(ctx, settings); err != nil {
				return nil, err
			}
			return &idraftv1.EnableArchiveResponse{Archive: formatArchive(s.node.State().Archive(), new(keeper.Health()))}, nil
		})
}

func (s *adminService) DisableArchive(ctx context.Context, req *idraftv1.DisableArchiveRequest) (*idraftv1.DisableArchiveResponse, error) {
	return onLeader(ctx, s.router, idraftv1.AdminService_DisableArchive_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.DisableArchiveResponse, error) {
			url, err := leader.Leadership().Archive().Disable(ctx, req.GetForce())
			return &idraftv1.DisableArchiveResponse{Url: url}, err
		})
}

func (s *adminService) ProbeArchive(ctx context.Context, req *idraftv1.ProbeArchiveRequest) (*idraftv1.ProbeArchiveResponse, error) {
	id, err := s.node.ProbeArchive(ctx, req.GetUrl())
	return &idraftv1.ProbeArchiveResponse{Id: id}, err
}

func (s *adminService) ReadArchive(req *idraftv1.ReadArchiveRequest, stream idraftv1.AdminService_ReadArchiveServer) error {
	newCluster := req.GetTakeoverCluster()
	if newCluster != "" && ids.CheckKey(newCluster) != nil {
		return ids.ErrInvalid.Errorf("the new cluster must be named as a dry run of Found names it")
	}
	stop := keepAlive(stream.Send)
	defer stop()
	return s.node.ReadArchive(stream.Context(), req.GetUrl(), req.GetRecord(), newCluster, func(state cluster.ArchiveState, backUp func(io.Writer) error) error {
		stop()
		if err := stream.Send(&idraftv1.ReadArchiveResponse{Contents: formatContents(state)}); err != nil {
			return err
		}
		return backUp(messageWriter(func(data []byte) error { return stream.Send(&idraftv1.ReadArchiveResponse{Data: data}) }))
	})
}

func (s *adminService) PrepareAdopt(req *idraftv1.PrepareAdoptRequest, stream idraftv1.AdminService_PrepareAdoptServer) error {
	adoption := cluster.Adoption{TakeOver: req.GetTakeOver(), Record: req.GetRecord()}
	stop := keepAlive(stream.Send)
	defer stop()
	return s.node.PrepareAdopt(stream.Context(), adoption, func(plan cluster.ResumePlan, backUp func(io.Writer) error) error {
		stop()
		if err := stream.Send(&idraftv1.PrepareAdoptResponse{Survey: formatSurvey(plan), Contents: formatContents(plan.Archive)}); err != nil {
			return err
		}
		return backUp(messageWriter(func(data []byte) error { return stream.Send(&idraftv1.PrepareAdoptResponse{Data: data}) }))
	})
}

func formatContents(state cluster.ArchiveState) *idraftv1.ArchiveContents {
	return &idraftv1.ArchiveContents{
		Url: state.URL, Id: state.Newest.Archive, Record: state.Newest.Number, RecordTime: timestamppb.New(state.Newest.Time),
		NeedsSkip: state.NeedsSkip, Takeover: state.Takeover.Number,
	}
}

// formatArchive returns nil if the cluster has no archive. health is nil if no leader has answered.
func formatArchive(a fsm.Archive, health *archive.Health) *idraftv1.ArchiveStatus {
	if !a.On() {
		return nil
	}
	status := &idraftv1.ArchiveStatus{Record: a.Stored.Number, Settings: &idraftv1.ArchiveSettings{
		Url: a.URL, Headroom: durationpb.New(a.Headroom), Interval: durationpb.New(a.Interval), Keep: durationpb.New(a.Keep),
	}}
	if a.Stored.Number != 0 {
		status.RecordTime = timestamppb.New(a.Stored.Time.Time())
	}
	if health == nil {
		return status
	}
	status.FromLeader, status.Problem, status.Held = true, health.Problem, int64(health.Held)
	if health.Tightest != "" {
		status.LeastHeadroom, status.LeastHeadroomSequence = durationpb.New(health.Headroom), health.Tightest
	}
	return status
}
