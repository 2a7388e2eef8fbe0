package rpc

import (
	"context"
	"fmt"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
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
	if err == nil && rights.MayLookUp(dated.Sequence) == nil {
		return dated, dated.Err
	}
	return fsm.DatedKey{}, err
}

// checkTakeover refuses a name that is a dated key of a sequence which the caller may not manage.
// A new sequence would take the key's callers from their series, and repeat its numbers.
func checkTakeover(state *fsm.FSM, caller auth.Rights, name string) error {
	dated, err := state.DatedKey(name)
	if err == nil && dated.Sequence != "" && dated.Err == nil && !caller.Covers(dated.Sequence) {
		return ids.ErrDenied.Errorf("%q is a dated key of a sequence that token %q may not manage: choose another name", name, caller.Name)
	}
	return err
}

// takeoverWarnings warns if a new sequence of that name would take a dated key from its series.
// Call it before the sequence exists, since the key is only a name from then on.
func takeoverWarnings(state *fsm.FSM, name string) []string {
	dated, err := state.DatedKey(name)
	if err != nil || dated.Sequence == "" || dated.Err != nil {
		return nil
	}
	return []string{fmt.Sprintf("the Redis key %q stood for a series of sequence %q, and now stands for this sequence, even if you delete it. "+
		"The two count apart, so INCR may repeat that series' numbers: if callers use the key, advance this sequence past them", name, dated.Sequence)}
}

// takenKeyWarnings warns if other sequences have the names of def's dated keys.
func takenKeyWarnings(state *fsm.FSM, caller auth.Rights, def ids.Definition) []string {
	if def.Reset == ids.Never {
		return nil
	}
	last, count := state.TakenKeys(def)
	if count == 0 {
		return nil
	}
	warning := fmt.Sprintf("the Redis key %q stays with the sequence of that name, even a deleted one, and is no series of %q. "+
		"The two count apart, so they can issue the same numbers", shownName(caller, last), def.Name)
	if count > 1 {
		warning += fmt.Sprintf(". The same goes for %d more of its dated keys", count-1)
	}
	return []string{warning}
}
