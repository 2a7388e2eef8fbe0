package alloc

import (
	"context"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// Describe is [Leader.Sequence] for a client that may buffer IDs. It lowers the range size of
// a unique sequence to a small share of the values left.
//
// The client of the first release refills until it holds about one range size, however short
// the refills are. So this is the only way to keep it from taking all of a small sequence.
func (l *Leader) Describe(ctx context.Context, name string) (fsm.Sequence, error) {
	state, err := l.Read(ctx)
	if err != nil {
		return fsm.Sequence{}, err
	}
	s, err := l.undescribed.describe(state, name)
	if err == nil && s.Kind.Counts() && s.Mode == ids.Unique {
		s.RangeSize = leastBuffer(s.Definition, s.Capacity()-s.Mark)
	}
	return s, err
}
