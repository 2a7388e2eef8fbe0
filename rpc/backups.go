package rpc

import (
	"context"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxBackups bounds the backups that a node writes at once.
const maxBackups = 4

func (s *adminService) Backup(_ *idraftv1.BackupRequest, stream idraftv1.AdminService_BackupServer) error {
	defer s.backups.Add(-1)
	if s.backups.Add(1) > maxBackups {
		return ids.ErrLimit.Errorf("the node is writing %d backups already", maxBackups)
	}
	// This time limit is for catching up with the leader, not for the transfer.
	ctx, cancel := context.WithTimeout(stream.Context(), waitLimit(stream.Context()))
	defer cancel()
	return s.node.BackUp(ctx, messageWriter(func(data []byte) error { return stream.Send(&idraftv1.BackupResponse{Data: data}) }))
}

// Restore reads the founders from the first message, and the backup from the data of all
// the messages.
func (s *adminService) Restore(stream idraftv1.AdminService_RestoreServer) error {
	first, state, err := receiveState(stream.Recv)
	if err != nil {
		return err
	}
	config, err := parseBootstrap(first.GetFounding())
	if err != nil {
		return err
	}
	id, err := s.node.Restore(config, state)
	if err != nil {
		return blameBadState(err)
	}
	return stream.SendAndClose(&idraftv1.RestoreResponse{Cluster: id})
}

func (s *adminService) LiftGuard(ctx context.Context, req *idraftv1.LiftGuardRequest) (*idraftv1.LiftGuardResponse, error) {
	return onLeader(ctx, s.router, idraftv1.AdminService_LiftGuard_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.LiftGuardResponse, error) {
			return new(idraftv1.LiftGuardResponse), leader.Apply(ctx, new(fsm.LiftGuard))
		})
}
