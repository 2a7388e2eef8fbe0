package rpc

import (
	"context"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ResolveDatedKey answers from this node's copy of the state, since fronts ask again and again. As
// for a token, the node first catches up with the leader if its copy is old or has no answer.
func (s *idService) ResolveDatedKey(ctx context.Context, req *idraftv1.ResolveDatedKeyRequest) (*idraftv1.ResolveDatedKeyResponse, error) {
	rights, err := s.authorizer.authorize(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	dated, err := s.datedKey(rights, req.GetName())
	if err != nil || dated.Sequence == "" || !s.node.Current() {
		ctx, cancel := context.WithTimeout(ctx, waitLimit(ctx))
		defer cancel()
		if err = s.node.Sync(ctx); err == nil {
			dated, err = s.datedKey(rights, req.GetName())
		}
	}
	if err != nil || dated.Sequence == "" {
		return new(idraftv1.ResolveDatedKeyResponse), err
	}
	return &idraftv1.ResolveDatedKeyResponse{
		Sequence: dated.Sequence, Series: &idraftv1.SeriesChoice{Scope: dated.Series.Scope, Date: dated.Series.Period.String()},
	}, nil
}

// datedKey treats the key of a sequence that the caller may not use as only a name, so that the
// caller learns nothing of that sequence.
func (s *idService) datedKey(rights auth.Rights, key string) (fsm.DatedKey, error) {
	dated, err := s.node.State().DatedKey(key)
	if err == nil && rights.MayAllocate(dated.Sequence) == nil {
		return dated, dated.Err
	}
	return fsm.DatedKey{}, err
}
