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

func (s *adminService) Decode(ctx context.Context, req *idraftv1.DecodeRequest) (*idraftv1.DecodeResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_Decode_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.DecodeResponse, error) {
			sequence, err := leader.Sequence(ctx, req.GetName())
			if err != nil {
				return nil, err
			}
			return decode(sequence, req.GetId())
		})
}

func decode(s fsm.Sequence, text string) (*idraftv1.DecodeResponse, error) {
	if s.Kind == ids.UUID {
		return nil, ids.ErrInvalid.Errorf("sequence %q issues UUIDs, which need no cluster to be read", s.Name)
	}
	id, err := s.Parse(text)
	if err != nil {
		return nil, err
	}
	if s.Kind == ids.Snowflake {
		parts, err := snowflakeParts(s.Snowflake.Layout, id)
		return &idraftv1.DecodeResponse{Id: id, Content: &idraftv1.DecodeResponse_Snowflake{Snowflake: parts}}, err
	}
	value := id
	if s.Kind == ids.Scrambled {
		scrambler, err := s.Scrambler()
		if err == nil {
			value, err = scrambler.Unscramble(id)
		}
		if err != nil {
			return nil, err
		}
	}
	position := s.PositionFrom(value)
	if position >= s.Capacity() || s.Value(position) != value {
		return nil, ids.ErrInvalid.Errorf("%d is no value of sequence %q", id, s.Name)
	}
	return &idraftv1.DecodeResponse{Id: id, Content: &idraftv1.DecodeResponse_Position{Position: uint64(position)}}, nil
}

func snowflakeParts(layout ids.Layout, id int64) (*idraftv1.SnowflakeParts, error) {
	parts, err := layout.Decode(id)
	if err != nil {
		return nil, err
	}
	return &idraftv1.SnowflakeParts{
		Time: timestamppb.New(layout.Time(parts.Tick)), Worker: int64(parts.Worker), Sequence: parts.Sequence, Rollback: parts.Rollback,
	}, nil
}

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
