package alloc

import (
	"context"
	"errors"

	"github.com/idraft/idraft/ids"
)

// grantLastRanges gives what is left of a gapless sequence to a request with no count, for
// which the FSM has found less than the range size. The FSM cannot shorten the range itself,
// since old log entries must replay to the same result.
func (b *batch) grantLastRanges(ctx context.Context) error {
	for i, w := range b.windows {
		// Another caller may take values between the read and the commit, so it can take
		// several rounds. Fewer values are left after each.
		for w != nil && w.mode == ids.Gapless && b.requests[i].Count == 0 && errors.Is(b.results[i].Err, ids.ErrExhausted) {
			_, id := b.request(i)
			s, series, err := b.leadership.State().Series(b.requests[i].Sequence, id)
			if err != nil || series.Mark == s.Capacity() || b.isOvertaken(i) {
				break
			}
			// The answer is that to the original request, which follows in the same entry. It
			// finds the key's range even if a retry has meanwhile been given another count.
			rest := b.requests[i]
			rest.Count = int64(min(ids.Position(s.RangeSize), s.Capacity()-series.Mark))
			pair := batch{Leader: b.Leader, requests: []Request{rest, b.requests[i]}, results: make([]Result, 2), windows: []*window{w, w}, periods: []ids.Date{id.Period, id.Period}}
			if err := pair.grantGapless(ctx); err != nil {
				return err
			}
			if refused := pair.results[0].Err; refused != nil && !errors.Is(refused, ids.ErrExhausted) && pair.results[1].Err != nil {
				b.results[i].Err = refused // such as a full ledger, which another round would meet again
				break
			}
			if b.results[i] = pair.results[1]; b.periods != nil {
				b.periods[i] = pair.periods[1]
			}
		}
	}
	return nil
}

// isOvertaken reports whether a request after number i has a range of the same sequence and scope. The
// ranges of a batch must rise, so request i can then get none.
func (b *batch) isOvertaken(i int) bool {
	for later := i + 1; later < len(b.requests); later++ {
		if a, z := &b.requests[i], &b.requests[later]; b.results[later].Err == nil && z.Sequence == a.Sequence && z.Series.Scope == a.Series.Scope {
			return true
		}
	}
	return false
}
