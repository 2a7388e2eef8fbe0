package rpc

import (
	"context"
	"errors"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func (s *idService) AcquireLease(ctx context.Context, req *idraftv1.AcquireLeaseRequest) (*idraftv1.AcquireLeaseResponse, error) {
	if err := errors.Join(ids.CheckName(req.GetSequence()), ids.CheckHolder(req.GetHolder()), ensureRequestID(&req.RequestId)); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.IDService_AcquireLease_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.AcquireLeaseResponse, error) {
			lease, err := leader.Acquire(ctx, req.GetSequence(), req.GetHolder(), req.GetRequestId())
			return &idraftv1.AcquireLeaseResponse{Lease: idraftv1.NewLease(lease), Route: s.route()}, err
		})
}

func (s *idService) RenewLease(ctx context.Context, req *idraftv1.RenewLeaseRequest) (*idraftv1.RenewLeaseResponse, error) {
	if err := checkLease(req.GetSequence(), req.GetLeaseId()); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.IDService_RenewLease_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.RenewLeaseResponse, error) {
			lease, err := leader.Renew(ctx, fsm.Renew{Name: req.GetSequence(), Worker: ids.Worker(req.GetWorker()), ID: req.GetLeaseId(), Grow: true})
			return &idraftv1.RenewLeaseResponse{Lease: idraftv1.NewLease(lease), Route: s.route()}, err
		})
}

func (s *idService) ReleaseLease(ctx context.Context, req *idraftv1.ReleaseLeaseRequest) (*idraftv1.ReleaseLeaseResponse, error) {
	if err := checkLease(req.GetSequence(), req.GetLeaseId()); err != nil {
		return nil, err
	}
	if req.LastTick == nil {
		return nil, ids.ErrInvalid.Errorf("a release needs the highest tick that was used, or -1 for none")
	}
	return onLeader(ctx, s.router, idraftv1.IDService_ReleaseLease_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ReleaseLeaseResponse, error) {
			return new(idraftv1.ReleaseLeaseResponse), leader.Apply(ctx, &fsm.Release{
				Name: req.GetSequence(), Worker: ids.Worker(req.GetWorker()), ID: req.GetLeaseId(), Last: ids.Tick(req.GetLastTick()),
			})
		})
}

func checkLease(name, id string) error {
	if id == "" || len(id) > ids.MaxKeyBytes {
		return ids.ErrInvalid.Errorf("the lease ID must be the one that AcquireLease gave")
	}
	return ids.CheckName(name)
}
