package rpc

import (
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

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

// RenewLease extends a lease on the leader. Each renewal doubles the lease's length, up
// to the sequence's horizon.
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

// maxLeases bounds the leases that GetSequence lists.
const maxLeases = 10_000

// leaseStatuses lists who holds the workers of s at the present cluster time. It returns
// nothing unless s is a Snowflake sequence.
func leaseStatuses(ctx context.Context, leader *alloc.Leader, s fsm.Sequence) ([]*idraftv1.LeaseStatus, error) {
	if s.Kind != ids.Snowflake {
		return nil, nil
	}
	now, err := leader.Now(ctx)
	if err != nil {
		return nil, err
	}
	state, err := leader.Read(ctx)
	if err != nil {
		return nil, err
	}
	held, err := state.Leases(s, now, maxLeases)
	messages := make([]*idraftv1.LeaseStatus, len(held))
	for i, h := range held {
		messages[i] = &idraftv1.LeaseStatus{Worker: int64(h.Worker), Holder: h.Holder, Token: h.Token, StartTime: timestamppb.New(h.From), EndTime: timestamppb.New(h.Until)}
	}
	return messages, err
}
