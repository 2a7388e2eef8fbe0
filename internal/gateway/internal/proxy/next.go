package proxy

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxFormattedBytes is about the most text that a node lists in one reply.
const maxFormattedBytes = 4_000_000

// next serves a Next from a runway or a lease, or for a counter from a range that it asks
// the cluster for. Its results are those of serve.
func (p *Proxy) next(ctx context.Context, token string, req *idraftv1.NextRequest, reply *idraftv1.NextResponse) (bool, error) {
	count := int64(1)
	if req.Count != nil {
		count = req.GetCount()
	}
	def, buffered, err := p.isBuffered(ctx, token, req.GetSequence())
	if err == nil && def.Name == "" {
		def, err = p.describeFor(ctx, token, req.GetSequence())
	}
	if err != nil {
		return false, err
	}
	series, err := checkOptions(&def, req)
	switch {
	case err != nil:
		return true, err
	case count > ids.MaxListed || count > 1 && def.TextFormat != "" && count*int64(def.Formatter().MaxBytes(series)) > maxFormattedBytes:
		return false, nil // the cluster will say what is wrong
	case buffered && req.GetKey() == "" && def.CheckCount(count) == nil:
		if err := p.spend(ctx, token, count); err != nil {
			return true, err
		}
		issued, err := p.handle(&def, series).Issue(ctx, client.Request{Count: int(count), ShardKey: req.ShardKey})
		if err != nil {
			return true, err
		}
		p.markServed(def.Name)
		reply.Ids, reply.Period = issued.Numbers, periodOf(issued)
		if def.HasText() {
			reply.Texts = issued.Texts
		}
		return true, nil
	case def.Kind == ids.Counter:
		return true, p.passNext(ctx, token, &def, count, req, reply)
	}
	return false, nil // the cluster will answer, or say what is wrong
}

// checkOptions refuses what the sequence does not take, and returns the chosen series. That cannot
// be left to the cluster: a runway never asks it, a request for a range has no shard key, and a
// node of the first release ignores all of these options.
func checkOptions(def *ids.Definition, req *idraftv1.NextRequest) (ids.Series, error) {
	if req.GetNote() != "" && !def.Ledger {
		return ids.Series{}, ids.ErrInvalid.Errorf("sequence %q keeps no ledger: leave the note out", def.Name)
	}
	if req.ShardKey != nil {
		if err := def.CheckShardKey(req.GetShardKey()); err != nil {
			return ids.Series{}, err
		}
	}
	return choose(def, req.GetSeries())
}

// choose returns the series that a request names, with the zero period for the current one.
//
// Invariant: a caller that makes no choice gets no number of a series, since it would take that for unique.
func choose(def *ids.Definition, choice *idraftv1.SeriesChoice) (ids.Series, error) {
	if choice == nil && def.HasSeries() {
		return ids.Series{}, ids.ErrInvalid.Errorf("sequence %q has series, whose numbers repeat from one scope or period to the next, "+
			"and the request does not choose one: use a client that knows series", def.Name)
	}
	date, err := ids.ParseDate(choice.GetDate())
	if err == nil && choice != nil {
		err = def.CheckChoice(choice.GetScope(), date)
	}
	return ids.Series{Scope: choice.GetScope(), Period: def.Reset.Period(date)}, err
}

// handle returns the handle that holds the runway of a series. The client bounds how many it keeps.
func (p *Proxy) handle(def *ids.Definition, series ids.Series) *client.Sequence {
	return p.agent.Sequence(def.Name).Scope(series.Scope).On(series.Period)
}

func periodOf(issued client.Issued) *idraftv1.Period {
	if issued.Period == 0 {
		return nil
	}
	return &idraftv1.Period{FirstDay: issued.Period.String(), EndTime: timestamppb.New(issued.PeriodEnd)}
}

// passNext gets listed IDs of a counter from the cluster. It asks for them as a range, since a
// NextRequest cannot say what its caller has seen, and then finishes them as a node would.
func (p *Proxy) passNext(ctx context.Context, token string, def *ids.Definition, count int64, req *idraftv1.NextRequest, reply *idraftv1.NextResponse) error {
	ask := &idraftv1.RangeRequest{Sequence: def.Name, Count: &count, Key: req.GetKey(), Series: req.GetSeries(), Note: req.GetNote(), Finishes: def.NeedsFinishing()}
	var answer idraftv1.RangeResponse
	if err := p.passRange(ctx, token, ask, &answer); err != nil {
		return err
	}
	granted := answer.GetRange().AsRange()
	period, err := ids.ParseDate(answer.GetPeriod().GetFirstDay())
	switch {
	case granted.Count != count:
		return fmt.Errorf("bad reply from the cluster: %d IDs came where %d were asked for", granted.Count, count)
	case err != nil || (period == 0) != (def.Reset == ids.Never):
		return fmt.Errorf("bad reply from the cluster: %.40q is no period of sequence %q", answer.GetPeriod().GetFirstDay(), def.Name)
	}
	reply.Ids, reply.Period = slices.AppendSeq(make([]int64, 0, count), granted.All()), answer.GetPeriod()
	if def.Shards != 0 {
		key := ids.NoShardKey
		if req.ShardKey != nil {
			key = ids.ShardKey(req.GetShardKey())
		}
		for i, value := range reply.GetIds() {
			reply.Ids[i] = def.Shard(value, key)
		}
	}
	if def.HasText() {
		return format(def, ids.Series{Scope: req.GetSeries().GetScope(), Period: period}, reply)
	}
	return nil
}

// format gives the numbers in reply their text form. The bare numbers of a format do not stay,
// since a caller that reads only those would take them for IDs.
func format(def *ids.Definition, series ids.Series, reply *idraftv1.NextResponse) error {
	f, numbers := def.Formatter(), reply.GetIds()
	reply.Ids = nil
	// The cluster's max may have been raised since def was fetched, but never past the width of a numeric format.
	if last := numbers[len(numbers)-1]; last > def.Max && def.TextFormat != "" {
		if _, parsed, err := f.Parse(f.Text(series, last)); err != nil || parsed != last {
			return fmt.Errorf("bad reply from the cluster: %d does not fit the format of sequence %q", last, def.Name)
		}
	}
	reply.Texts = make([]string, len(numbers))
	for i, number := range numbers {
		reply.Texts[i] = f.Text(series, number)
		if f.Numeric() {
			numbers[i] = f.Number(series, number)
		}
	}
	if f.Numeric() {
		reply.Ids = numbers
	}
	return nil
}
