package rpc

import (
	"bytes"
	"context"
	"errors"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
	"github.com/idraft/idraft/snapshot"
)

func (s *adminService) Backup(_ *idraftv1.BackupRequest, stream idraftv1.AdminService_BackupServer) error {
	// The time limit is for catching up with the leader, not for the transfer.
	ctx, cancel := context.WithTimeout(stream.Context(), patience(stream.Context()))
	defer cancel()
	return s.node.BackUp(ctx, backupWriter{stream})
}

// backupWriter is written to a block at a time, and a block fits a message.
type backupWriter struct {
	stream idraftv1.AdminService_BackupServer
}

func (w backupWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&idraftv1.BackupResponse{Data: bytes.Clone(data)})
}

func (s *adminService) Restore(stream idraftv1.AdminService_RestoreServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	founding, err := parseFounding(first.GetFounding())
	if err != nil {
		return err
	}
	id, err := s.node.Restore(founding, &restoreReader{stream: stream, rest: first.GetData()})
	if errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrNewer) {
		return ids.ErrInvalid.Errorf("%v", err)
	}
	if err != nil {
		return err
	}
	return stream.SendAndClose(&idraftv1.RestoreResponse{Cluster: id})
}

type restoreReader struct {
	stream idraftv1.AdminService_RestoreServer
	rest   []byte
}

func (r *restoreReader) Read(into []byte) (int, error) {
	for len(r.rest) == 0 {
		req, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.rest = req.GetData()
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func (s *adminService) LiftGuard(ctx context.Context, req *idraftv1.LiftGuardRequest) (*idraftv1.LiftGuardResponse, error) {
	return onLeader(ctx, s.router, idraftv1.AdminService_LiftGuard_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.LiftGuardResponse, error) {
			return new(idraftv1.LiftGuardResponse), leader.Apply(ctx, new(fsm.LiftGuard))
		})
}
