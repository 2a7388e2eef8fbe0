package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// drawLikeAnSDK starts callers of IDService.Draw, on which the Java and Python SDKs rest.
func (w *Workload) drawLikeAnSDK(ctx context.Context, c *connection) {
	stub := idraftv1.NewIDServiceClient(c.Conn())
	listed := append(w.ofKind(ids.Snowflake), w.ofKind(ids.Scrambled)...)
	w.repeat(lightPace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		s, done := w.pick(random, c, anyOf(random, modes))
		defer done()
		_ = w.take(ctx, viaDraw(c, s), s, w.request(random, s))
		if s.Mode == ids.Unique {
			w.refill(ctx, c, stub, s, random.Int64N(maxCount))
		}
	})
	w.repeat(lightPace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		w.refill(ctx, c, stub, anyOf(random, listed), 1+random.Int64N(maxCount))
	})
	if !w.cfg.External {
		w.drawOnSeries(ctx, issueViaDraw(c), modes...)
	}
}

// viaDraw takes an exact count of the plain counter s.
func viaDraw(c *connection, s *sequence) taker {
	stub := idraftv1.NewIDServiceClient(c.Conn())
	return taker{c, func(ctx context.Context, name, key string, count int64) (ids.Range, error) {
		reply, err := stub.Draw(ctx, &idraftv1.DrawRequest{Sequence: name, Count: count, Key: key, Numeric: true})
		if err != nil {
			return ids.Range{}, err
		}
		list := reply.GetIds()
		if len(list) == 0 || list[len(list)-1]-list[0] != int64(len(list)-1)*s.Increment {
			return ids.Range{}, fmt.Errorf("%v is no range", list)
		}
		return ids.Range{First: list[0], Count: int64(len(list)), Increment: s.Increment}, nil
	}}
}

// issueViaDraw asks for the numbers of a unique series as a refill does, unless they would come
// as a range.
func issueViaDraw(c *connection) issuer {
	stub := idraftv1.NewIDServiceClient(c.Conn())
	return issuer{c, func(ctx context.Context, s *sequence, req request) (issued client.Issued, err error) {
		reply, err := stub.Draw(ctx, &idraftv1.DrawRequest{
			Sequence: s.Name, Count: req.count, Key: req.keyText(), Note: s.note(req),
			Series: &idraftv1.SeriesChoice{Scope: req.scope.String(), Date: req.date.String()},
			Refill: s.Mode == ids.Unique && s.TextFormat != "" && req.count > 1,
		})
		if err == nil {
			issued.Numbers, issued.Texts = reply.GetIds(), reply.GetTexts()
			issued.Period, err = parsePeriod(reply.GetPeriod().GetFirstDay())
		}
		return issued, err
	}}
}

// refill fills a runway of a sequence without series, and records all of it as handed out.
func (w *Workload) refill(ctx context.Context, c *connection, stub idraftv1.IDServiceClient, s *sequence, ahead int64) {
	lasting := s.lasting()
	op := history.Op{Call: history.Take, Client: c.index, Sequence: s.index, Start: w.cfg.Recorder.Now()}
	reply, err := stub.Draw(ctx, &idraftv1.DrawRequest{Sequence: s.Name, Refill: true, Count: 1, Ahead: ahead})
	op.End, op.Outcome = w.cfg.Recorder.Now(), s.outcome(err, lasting)
	if len(reply.GetIds()) == 0 {
		op.First, op.Count = reply.GetRange().GetFirst(), reply.GetRange().GetCount()
		w.cfg.Recorder.Record(op)
	}
	for _, id := range reply.GetIds() {
		op.First, op.Count = id, 1
		w.cfg.Recorder.Record(op)
	}
}
