package rpc

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxAhead keeps the sum of a refill's counts far from overflow. No refill is nearly as long.
const maxAhead = 1 << 62

func (s *idService) Draw(ctx context.Context, req *idraftv1.DrawRequest) (*idraftv1.DrawResponse, error) {
	choice, choiceErr := parseChoice(req.GetSeries())
	choice.Made = true
	seenPeriod, seenErr := ids.ParseDate(req.GetSeenPeriod())
	if err := cmp.Or(checkDraw(req), choiceErr, seenErr, s.requireSeries(req.GetSeries()), s.requireIf(req.GetNote() != "", fsm.LedgerFeature)); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.IDService_Draw_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.DrawResponse, error) {
			drawn, err := leader.Draw(ctx, alloc.DrawRequest{
				ListRequest: alloc.ListRequest{
					Sequence: req.GetSequence(), Series: choice, Count: req.GetCount(), Key: req.GetKey(), Note: req.GetNote(), ShardKey: req.ShardKey,
					Seen: ids.Position(req.GetSeen()), SeenPeriod: seenPeriod,
				},
				Refill: req.GetRefill(), Ahead: req.GetAhead(), KeyOptional: req.GetKeyOptional(), Numeric: req.GetNumeric(),
			})
			if err != nil {
				return nil, err
			}
			resp := formatDrawn(&drawn)
			resp.Route = s.route()
			return resp, nil
		})
}

// checkDraw refuses a request that suits no sequence.
func checkDraw(req *idraftv1.DrawRequest) error {
	switch count, ahead := req.GetCount(), req.GetAhead(); {
	case count < 0 || count == 0 && !req.GetRefill():
		return errCount(count)
	case count > ids.MaxListed:
		return ids.ErrInvalid.Errorf("count %d is above the %d IDs that one call can draw", count, ids.MaxListed)
	case ahead < 0 || ahead > maxAhead:
		return ids.ErrInvalid.Errorf("ahead must be from 0 to 2^62, not %d", ahead)
	case ahead != 0 && !req.GetRefill():
		return ids.ErrInvalid.Errorf("only a refill can ask for IDs ahead")
	case req.GetRefill() && (req.GetKey() != "" || req.GetNote() != "" || req.ShardKey != nil):
		return ids.ErrInvalid.Errorf("a refill takes no key, note or shard key")
	}
	return nil
}

func formatDrawn(drawn *alloc.Drawn) *idraftv1.DrawResponse {
	def := &drawn.Definition
	resp := &idraftv1.DrawResponse{
		Mode: idraftv1.NewMode(def.Mode), Ids: drawn.Numbers, Texts: drawn.Texts, Seen: uint64(drawn.Seen), Period: formatPeriod(drawn.Period),
	}
	if drawn.Range.Count > 0 {
		resp.Range, resp.Shards, resp.Prefix, resp.Width = idraftv1.NewRange(drawn.Range), def.Shards, def.Prefix, int32(def.Width)
	}
	if limits := drawn.Runway; limits != nil {
		resp.Runway = &idraftv1.RunwayLimits{Least: limits.Least, Most: limits.Most}
		if limits.MaxAge != nil {
			resp.Runway.MaxAge = durationpb.New(*limits.MaxAge)
		}
	}
	return resp
}
