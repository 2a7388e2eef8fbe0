package rpc

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
	"github.com/idraft/idraft/snapshot"
)

const (
	// idleLimit ends a transfer whose client has stalled. While a backup runs, bbolt
	// cannot reuse the freed pages of the state file, and while a restore runs, no other
	// can begin.
	idleLimit = 30 * time.Second
	// maxBackups bounds the backups that a node writes at once.
	maxBackups = 4
)

// withIdleLimit runs transfer, and returns an error if it does not call resetIdle for
// idleLimit. The transfer has its own goroutine, because a blocked Send or Recv is
// interrupted only by the return of the stream's handler.
func withIdleLimit(transfer func(resetIdle func()) error) error {
	idle, done := time.NewTimer(idleLimit), make(chan error, 1)
	defer idle.Stop()
	go func() { done <- transfer(func() { idle.Reset(idleLimit) }) }()
	select {
	case err := <-done:
		return err
	case <-idle.C:
		return ids.ErrUnavailable.Errorf("the transfer has stalled for %v", idleLimit)
	}
}

func (s *adminService) Backup(_ *idraftv1.BackupRequest, stream idraftv1.AdminService_BackupServer) error {
	defer s.backups.Add(-1)
	if s.backups.Add(1) > maxBackups {
		return ids.ErrLimit.Errorf("the node is writing %d backups already", maxBackups)
	}
	// This time limit is for catching up with the leader, not for the transfer.
	ctx, cancel := context.WithTimeout(stream.Context(), waitLimit(stream.Context()))
	defer cancel()
	return withIdleLimit(func(resetIdle func()) error { return s.node.BackUp(ctx, backupWriter{stream, resetIdle}) })
}

// backupWriter sends each write as one message. A backup is written a block at a time,
// and a block is smaller than the limit on a message.
type backupWriter struct {
	stream    idraftv1.AdminService_BackupServer
	resetIdle func()
}

func (w backupWriter) Write(data []byte) (int, error) {
	w.resetIdle()
	return len(data), w.stream.Send(&idraftv1.BackupResponse{Data: bytes.Clone(data)})
}

func (s *adminService) Restore(stream idraftv1.AdminService_RestoreServer) error {
	return withIdleLimit(func(resetIdle func()) error { return s.restore(stream, resetIdle) })
}

// restore reads the founders from the first message, and the backup from the data of all
// the messages.
func (s *adminService) restore(stream idraftv1.AdminService_RestoreServer, resetIdle func()) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	config, err := parseBootstrap(first.GetFounding())
	if err != nil {
		return err
	}
	id, err := s.node.Restore(config, &restoreReader{stream: stream, resetIdle: resetIdle, rest: first.GetData()})
	if errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrNewer) {
		return ids.ErrInvalid.Errorf("%v", err)
	}
	if err != nil {
		return err
	}
	return stream.SendAndClose(&idraftv1.RestoreResponse{Cluster: id})
}

// restoreReader reads the data of a Restore stream's messages as one run of bytes.
type restoreReader struct {
	stream    idraftv1.AdminService_RestoreServer
	resetIdle func()
	rest      []byte
}

func (r *restoreReader) Read(into []byte) (int, error) {
	for len(r.rest) == 0 {
		req, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.resetIdle()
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
