package rpc

import (
	"io"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func (s *adminService) PrepareResume(_ *idraftv1.PrepareResumeRequest, stream idraftv1.AdminService_PrepareResumeServer) error {
	stop := keepAlive(stream.Send)
	defer stop()
	return s.node.PrepareResume(stream.Context(), func(plan cluster.ResumePlan, backUp func(io.Writer) error) error {
		stop()
		if err := stream.Send(&idraftv1.PrepareResumeResponse{Survey: formatSurvey(plan)}); err != nil {
			return err
		}
		return backUp(messageWriter(func(data []byte) error { return stream.Send(&idraftv1.PrepareResumeResponse{Data: data}) }))
	})
}

func formatSurvey(plan cluster.ResumePlan) *idraftv1.ResumeSurvey {
	return &idraftv1.ResumeSurvey{Digest: plan.Digest, Merged: plan.Merged, Missing: plan.Missing, Notes: plan.Notes, Members: plan.Members}
}

func (s *adminService) Resume(stream idraftv1.AdminService_ResumeServer) error {
	first, state, err := receiveState(stream.Recv)
	if err != nil {
		return err
	}
	if err := s.node.Resume(first.GetDigest(), state); err != nil {
		return blameBadState(err)
	}
	return stream.SendAndClose(new(idraftv1.ResumeResponse))
}
