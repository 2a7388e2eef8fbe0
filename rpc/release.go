package rpc

import (
	"context"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func (s *adminService) ReleaseSequence(ctx context.Context, req *idraftv1.ReleaseSequenceRequest) (*idraftv1.ReleaseSequenceResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_ReleaseSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ReleaseSequenceResponse, error) {
			sequence, err := leader.ReleaseHold(ctx, req.GetName())
			if err != nil {
				return nil, err
			}
			return &idraftv1.ReleaseSequenceResponse{Sequence: s.format(sequence)}, nil
		})
}
