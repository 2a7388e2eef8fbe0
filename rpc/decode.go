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
			return Decode(sequence, req.GetId())
		})
}

// Decode returns what an ID of s holds: the fields of a Snowflake ID, or the position of
// a counter's or a scrambled sequence's; and its series and shard, as far as it shows them.
func Decode(s fsm.Sequence, text string) (*idraftv1.DecodeResponse, error) {
	if s.Kind == ids.UUID {
		return nil, ids.ErrInvalid.Errorf("sequence %q issues UUIDs, which need no cluster to be read", s.Name)
	}
	formatter := s.Formatter()
	series, number, err := formatter.ParseTextOrNumber(text)
	if err != nil {
		return nil, err
	}
	resp := &idraftv1.DecodeResponse{Id: number, Scope: series.Scope, Period: series.Period.String()}
	if s.TextFormat != "" {
		resp.Number = &number
	}
	if formatter.Numeric() {
		resp.Id = formatter.Number(series, number)
	}
	if s.Shards != 0 {
		resp.Shard = new(number % s.Shards)
	}
	if s.Kind == ids.Snowflake {
		parts, err := snowflakeParts(s.Snowflake.Layout, number)
		resp.Content = &idraftv1.DecodeResponse_Snowflake{Snowflake: parts}
		return resp, err
	}
	position, err := positionOf(s, number)
	resp.Content = &idraftv1.DecodeResponse_Position{Position: uint64(position)}
	return resp, err
}

// positionOf returns the position that gives a number of a counter or a scrambled sequence.
func positionOf(s fsm.Sequence, number int64) (ids.Position, error) {
	value := s.Unshard(number)
	if s.Kind == ids.Scrambled {
		scrambler, err := s.Scrambler()
		if err == nil {
			value, err = scrambler.Unscramble(number)
		}
		if err != nil {
			return 0, err
		}
	}
	position := s.PositionFrom(value)
	if position >= s.Capacity() || s.Value(position) != value {
		return 0, ids.ErrInvalid.Errorf("%d is no value of sequence %q", number, s.Name)
	}
	return position, nil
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
