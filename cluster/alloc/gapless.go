package alloc

import (
	"context"
	"errors"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// grantGapless commits the gapless requests in one log entry, in which the FSM picks their
// ranges.
//
// Invariant: a gapless range is returned only after it has been committed with its key, so
// a retry on any later leader finds the same range.
func (b *batch) grantGapless(ctx context.Context) error {
	var grants []fsm.Command
	var indexes []int
	var owner fsm.Owner
	for i, w := range b.windows {
		if w != nil && w.mode == ids.Gapless {
			req, series := b.request(i)
			if grants == nil {
				owner = b.keyOwner(ctx)
			}
			remark, err := b.remark(ctx, w, req.Note)
			if err != nil {
				return err
			}
			grants = append(grants, &fsm.Grant{Name: req.Sequence, Series: series, Key: req.Key, Count: req.Count, Seen: req.Seen, Owner: owner, Remark: remark})
			indexes = append(indexes, i)
		}
	}
	if grants == nil {
		return nil
	}
	if b.beginsDigests(grants) {
		grants = append(grants, new(fsm.BeginDigests))
	}
	results, err := b.queue.commit(ctx, grants, nil)
	if errors.Is(err, errBusy) {
		// A request may be the retry of a grant that is already committed. errBusy is a
		// final refusal, after which the caller would drop its key and leave a gap. So the
		// error is changed to one that the caller retries.
		return ids.ErrUnavailable.Errorf("%v", err)
	}
	if err != nil {
		return err
	}
	// An entry that was proposed after the batch arrived has been committed, which proves
	// the leadership as well as a quorum round would.
	b.confirmed = true
	for n, result := range results[:len(indexes)] {
		b.results[indexes[n]] = grantResult(result)
		if b.periods != nil && result.Err == nil {
			b.periods[indexes[n]] = result.Series.Period // a kept key has its own
		}
	}
	return nil
}

func grantResult(r fsm.Result) Result {
	if r.Err != nil {
		return Result{Err: r.Err}
	}
	return Result{Range: r.Sequence.Range(r.From, r.To), Seen: r.To}
}
