package rpc

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	maxLeases   = 10_000
	maxWarnings = 5
)

func leases(ctx context.Context, leader *alloc.Leader, s fsm.Sequence) ([]*idraftv1.LeaseStatus, error) {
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
		messages[i] = &idraftv1.LeaseStatus{Worker: int64(h.Worker), Holder: h.Holder, StartTime: timestamppb.New(h.From), EndTime: timestamppb.New(h.Until)}
	}
	return messages, err
}

// overlaps warns of other sequences that can mint the very IDs of s.
func overlaps(state *fsm.FSM, s fsm.Sequence) (warnings []string) {
	if s.Kind != ids.Snowflake {
		return nil
	}
	for other := range state.All() {
		a, b := s.Snowflake, other.Snowflake
		first, last := max(a.FirstWorker, b.FirstWorker), min(a.LastWorker, b.LastWorker)
		if other.Name != s.Name && a.Layout == b.Layout && first <= last && len(warnings) < maxWarnings {
			warnings = append(warnings, fmt.Sprintf("sequence %q has the same layout and overlaps in workers %d-%d, so the two can issue the same ID: "+
				"if their IDs must differ, give each its own --workers", other.Name, first, last))
		}
	}
	return warnings
}
