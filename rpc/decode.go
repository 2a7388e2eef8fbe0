package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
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
