package rpc

import (
	"context"
	"crypto/rand"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxPage keeps a page of the longest names and descriptions within one message.
const maxPage = 1000

// adminService manages sequences and the cluster.
type adminService struct {
	idraftv1.UnimplementedAdminServiceServer
	*router
	now func() time.Time
	// backups counts those in progress.
	backups atomic.Int32
}

func (s *adminService) CreateSequence(ctx context.Context, req *idraftv1.CreateSequenceRequest) (*idraftv1.CreateSequenceResponse, error) {
	def, err := req.GetDefinition().AsDefinition()
	if err != nil {
		return nil, err
	}
	if err := ensureRequestID(&req.RequestId); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_CreateSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.CreateSequenceResponse, error) {
			result, err := leader.Create(ctx, fsm.Create{
				Definition: def, IfMissing: req.GetIfMissing(), Request: req.GetRequestId(), StartStated: req.GetDefinition().Start != nil,
			})
			if err != nil {
				return nil, err
			}
			return &idraftv1.CreateSequenceResponse{
				Sequence: s.format(result.Sequence), Created: result.Created, Warnings: overlaps(s.node.State(), result.Sequence),
			}, nil
		})
}

func (s *adminService) GetSequence(ctx context.Context, req *idraftv1.GetSequenceRequest) (*idraftv1.GetSequenceResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_GetSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.GetSequenceResponse, error) {
			sequence, err := leader.Sequence(ctx, req.GetName())
			if err != nil {
				return nil, err
			}
			held, err := leases(ctx, leader, sequence)
			return &idraftv1.GetSequenceResponse{Sequence: s.format(sequence), Leases: held}, err
		})
}

func (s *adminService) ListSequences(ctx context.Context, req *idraftv1.ListSequencesRequest) (*idraftv1.ListSequencesResponse, error) {
	size := int(req.GetPageSize())
	if size < 0 {
		return nil, ids.ErrInvalid.Errorf("page size %d is negative", size)
	}
	if size == 0 || size > maxPage {
		size = maxPage
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_ListSequences_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ListSequencesResponse, error) {
			state, err := leader.Read(ctx)
			if err != nil {
				return nil, err
			}
			page := search(ctx, state.After(req.GetPageToken()), req.GetSearch(), size+1)
			resp := new(idraftv1.ListSequencesResponse)
			if len(page) > size {
				page, resp.NextPageToken = page[:size], page[size-1].Name
			}
			for _, sequence := range page {
				resp.Sequences = append(resp.Sequences, s.format(sequence))
			}
			if ctx.Err() != nil || leader.Term().Context().Err() != nil { // the page may be cut short
				return nil, ids.ErrUnavailable.Errorf("the list could not be read in time")
			}
			return resp, nil
		})
}

// search returns the first sequences whose name or description holds text, in any case.
func search(ctx context.Context, all iter.Seq[fsm.Sequence], text string, limit int) (found []fsm.Sequence) {
	text = strings.ToLower(text)
	for s := range all {
		if strings.Contains(strings.ToLower(s.Name), text) || strings.Contains(strings.ToLower(s.Description), text) {
			found = append(found, s)
		}
		if len(found) == limit || ctx.Err() != nil {
			break
		}
	}
	return found
}

func (s *adminService) UpdateSequence(ctx context.Context, req *idraftv1.UpdateSequenceRequest) (*idraftv1.UpdateSequenceResponse, error) {
	patch := req.GetDefinition()
	if err := ids.CheckName(patch.GetName()); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_UpdateSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.UpdateSequenceResponse, error) {
			result, err := leader.Update(ctx, patch.GetName(), patch.Overlay)
			if err != nil {
				return nil, err
			}
			return &idraftv1.UpdateSequenceResponse{Sequence: s.format(result.Sequence), Warnings: overlaps(s.node.State(), result.Sequence)}, nil
		})
}

func (s *adminService) AdvanceSequence(ctx context.Context, req *idraftv1.AdvanceSequenceRequest) (*idraftv1.AdvanceSequenceResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	if req.GetTo() < 0 {
		return nil, ids.ErrInvalid.Errorf("%d is negative, and IDs never are", req.GetTo())
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_AdvanceSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.AdvanceSequenceResponse, error) {
			result, err := leader.Raise(ctx, req.GetName(), req.GetTo())
			if err != nil {
				return nil, err
			}
			return &idraftv1.AdvanceSequenceResponse{Sequence: s.format(result.Sequence)}, nil
		})
}

func (s *adminService) DeleteSequence(ctx context.Context, req *idraftv1.DeleteSequenceRequest) (*idraftv1.DeleteSequenceResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	if err := ensureRequestID(&req.RequestId); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_DeleteSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.DeleteSequenceResponse, error) {
			_, err := leader.Delete(ctx, fsm.Delete{Name: req.GetName(), Request: req.GetRequestId()})
			return new(idraftv1.DeleteSequenceResponse), err
		})
}

// ensureRequestID makes this node's own retries safe for a caller that sent no ID.
func ensureRequestID(id *string) error {
	if len(*id) > ids.MaxKeyBytes {
		return ids.ErrInvalid.Errorf("the request ID is %d bytes long; the limit is %d", len(*id), ids.MaxKeyBytes)
	}
	if *id == "" {
		*id = rand.Text()
	}
	return nil
}

func (s *adminService) format(sequence fsm.Sequence) *idraftv1.Sequence {
	now := s.now()
	message := &idraftv1.Sequence{
		Definition: idraftv1.NewDefinition(sequence.Definition),
		Mark:       uint64(sequence.Mark),
		Used:       sequence.Used(now),
		Rate:       sequence.Rate(now),
		CreateTime: timestamppb.New(sequence.Created.Time()),
	}
	if at, ok := sequence.ExhaustTime(now); ok {
		message.ExhaustTime = timestamppb.New(at)
	}
	return message
}
