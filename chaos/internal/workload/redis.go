package workload

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/redisclient"
)

// redisFront is one caller's connection to a Redis front.
type redisFront struct {
	redisclient.Client
	// hasDrawn is whether the last call with a dated key succeeded.
	hasDrawn bool
}

func (w *Workload) redisRoutes(address string) []route {
	f := &redisFront{Client: redisclient.Client{Address: address}}
	w.cleanups = append(w.cleanups, f.Close)
	plain := func(s *sequence) bool { return counter(s) && keyless(s) && s.Increment == 1 }
	routes := []route{
		{"Redis INCR", keyless, func(ctx context.Context, _ *rand.Rand, c *connection, s *sequence) {
			w.pipeline(ctx, f, c, s, 1)
		}},
		{"Redis pipeline", keyless, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
			w.pipeline(ctx, f, c, s, 2+random.IntN(maxCount))
		}},
		{"Redis INCRBY", plain, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
			_ = w.take(ctx, taker{c, f.incrBy}, s, w.request(random, s))
		}},
	}
	if w.cfg.External {
		return routes
	}
	dated := func(s *sequence) bool { return s.Reset != ids.Never && !s.Scoped && s.Mode != ids.Gapless }
	return append(routes, route{"Redis INCR of a dated key", dated, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
		// Only a call after a success may name a period that is not open, so that the route is seen to work.
		date := w.today(s)
		if f.hasDrawn {
			date = w.randomDate(random, s)
		}
		f.hasDrawn = w.draw(ctx, issuer{c, f.incrDated}, s, request{count: 1, date: date}) == nil
	}})
}

func (f *redisFront) incrDated(ctx context.Context, s *sequence, req request) (client.Issued, error) {
	period := s.Reset.Period(req.date)
	_ = f.Send(ctx, redisclient.Command("INCR", s.Name+":"+s.Reset.Label(period))) // if it fails, so does receive
	number, err := f.receive()
	if err != nil || s.TextFormat == "" {
		return client.Issued{Numbers: []int64{number}, Period: period}, err
	}
	// A dated key gives the number without its format.
	return client.Issued{Texts: []string{s.formatter.Text(ids.Series{Period: period}, number)}, Period: period}, nil
}

// pipeline sends count INCRs at once and records the outcome of each. After a failure
// it leaves out unknown outcomes, since one broken connection fails all the rest.
func (w *Workload) pipeline(ctx context.Context, f *redisFront, c *connection, s *sequence, count int) {
	lasting, failed := s.lasting(), false
	start := w.cfg.Recorder.Now()
	_ = f.Send(ctx, bytes.Repeat(redisclient.Command("INCR", s.Name), count)) // if it fails, so does receive
	for range count {
		id, err := f.receive()
		op := history.Op{Call: history.Next, Client: c.index, Sequence: s.index, Start: start, End: w.cfg.Recorder.Now(), Outcome: s.outcome(err, lasting)}
		if err == nil {
			op.First, op.Count = id, 1
		}
		if !failed || op.Outcome != history.Unknown {
			w.cfg.Recorder.Record(op)
		}
		failed = failed || err != nil
	}
}

func (f *redisFront) incrBy(ctx context.Context, name, _ string, count int64) (ids.Range, error) {
	_ = f.Send(ctx, redisclient.Command("INCRBY", name, strconv.FormatInt(count, 10))) // if it fails, so does receive
	last, err := f.receive()
	return ids.Range{First: last - count + 1, Count: count, Increment: 1}, err
}

// receive reads an integer reply. Only NOTFOUND is a definite refusal. Most other error
// prefixes stand for several causes, so their outcome is unknown, as is that of a broken
// connection. A malformed reply is passed on as it is, and the history records it as wrong.
func (f *redisFront) receive() (int64, error) {
	id, err := f.Receive()
	var reply redisclient.ErrorReply
	switch {
	case err == nil, errors.Is(err, redisclient.ErrUnexpectedReply):
		return id, err
	case errors.As(err, &reply) && strings.HasPrefix(string(reply), "NOTFOUND "):
		return 0, ids.ErrNotFound
	default:
		return 0, unknown(err)
	}
}
