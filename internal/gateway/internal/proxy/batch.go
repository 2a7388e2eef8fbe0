package proxy

import (
	"context"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// runwayRangeDivisor limits a range from a runway to this share of its sequence. The runway
// of a small sequence comes in short pieces, and IDs that span two of them are discarded.
const runwayRangeDivisor = 1024

// batch serves what it can from the runways, and sends the rest to the cluster as one
// batch. The results keep the order of the requests, and each is refused individually.
func (p *Proxy) batch(ctx context.Context, token string, req *idraftv1.BatchRequest, reply *idraftv1.BatchResponse) error {
	// A token that is refused is not cached, so each request would ask about it again.
	if _, err := p.tokens.identify(ctx, token); err != nil {
		return err
	}
	reply.Results = make([]*idraftv1.RangeResult, len(req.GetRequests()))
	var rest []*idraftv1.RangeRequest
	var indexes []int
	// A refusal may have come from the cluster. It stands for the later requests on that
	// counter that ask for as much, so that they do not each call an overloaded node.
	refused := make(map[counter]int)
	// A period that has ended has no runway. Once one request has shown that, the later
	// ones go to the cluster together instead of one by one.
	ended := make(map[counter]bool)
	for i, one := range req.GetRequests() {
		if ended[counterOf(one)] {
			rest, indexes = append(rest, one), append(indexes, i)
			continue
		}
		if j, ok := refused[counterOf(one)]; ok && one.GetCount() >= req.GetRequests()[j].GetCount() {
			reply.Results[i] = reply.GetResults()[j]
			continue
		}
		switch result, err := p.rangeFromRunway(ctx, token, one); {
		case err != nil:
			reply.Results[i], refused[counterOf(one)] = &idraftv1.RangeResult{Error: idraftv1.NewError(err)}, i
		case result != nil:
			reply.Results[i] = result
			if period := result.GetPeriod(); period != nil && time.Now().After(period.GetEndTime().AsTime()) {
				ended[counterOf(one)] = true
			}
		default:
			rest, indexes = append(rest, one), append(indexes, i)
		}
	}
	if indexes == nil {
		return nil
	}
	fromCluster, err := p.passBatch(ctx, token, rest)
	if err != nil && len(indexes) == len(reply.GetResults()) {
		// No runway has served a request, so the call can fail as a whole, as on a node. The
		// Redis front may then try again for the connections that have time left.
		return err
	}
	for n, i := range indexes {
		if err != nil {
			reply.Results[i] = &idraftv1.RangeResult{Error: idraftv1.NewError(err)}
		} else {
			reply.Results[i] = fromCluster[n]
		}
	}
	return nil
}

// rangeFromRunway returns a range from a counter's runway, or nil if the cluster must
// answer, as it must any request that does not suit the sequence.
func (p *Proxy) rangeFromRunway(ctx context.Context, token string, req *idraftv1.RangeRequest) (*idraftv1.RangeResult, error) {
	def, buffered, err := p.isBuffered(ctx, token, req.GetSequence())
	count := req.GetCount()
	if !buffered || def.Kind != ids.Counter || req.GetKey() != "" || req.GetNote() != "" || count > backend.MaxRunwayRange || def.CheckCount(count) != nil {
		return nil, err
	}
	series, unsuited := choose(&def, req.GetSeries())
	suits := unsuited == nil && (req.GetFinishes() || !def.NeedsFinishing())
	if !suits || count > 1 && ids.Position(count) > def.Capacity()/runwayRangeDivisor {
		return nil, nil
	}
	if err := p.spend(ctx, token, count); err != nil {
		return nil, err
	}
	// Values that come from two refills may have a gap between them, and then do not form a
	// range. Discard them and try once more, before leaving the request to the cluster.
	for range 2 {
		first, last, period, err := takeValues(ctx, &def, p.handle(&def, series), int(count))
		if err != nil {
			return nil, err
		}
		p.markServed(def.Name)
		if granted := (ids.Range{First: first, Count: count, Increment: def.Step()}); granted.Last() == last {
			return &idraftv1.RangeResult{Range: idraftv1.NewRange(granted), Period: period}, nil
		}
	}
	return nil, nil
}

// takeValues takes count IDs of a counter, and returns the values that the first and the last
// stand for. A handle gives only finished IDs, so the format or the shard is undone here.
func takeValues(ctx context.Context, def *ids.Definition, s *client.Sequence, count int) (first, last int64, _ *idraftv1.Period, _ error) {
	if def.Reset == ids.Never && def.TextFormat == "" {
		taken, err := s.NextN(ctx, count)
		if err != nil {
			return 0, 0, nil, err
		}
		return def.Unshard(taken[0]), def.Unshard(taken[count-1]), nil, nil
	}
	issued, err := s.Issue(ctx, client.Request{Count: count})
	if err != nil {
		return 0, 0, nil, err
	}
	if def.TextFormat == "" {
		return issued.Numbers[0], issued.Numbers[count-1], periodOf(issued), nil
	}
	f := def.Formatter()
	if _, first, err = f.Parse(issued.Texts[0]); err == nil {
		_, last, err = f.Parse(issued.Texts[count-1])
	}
	return first, last, periodOf(issued), err
}
