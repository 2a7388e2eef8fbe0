package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// scopes is how many scopes a scoped sequence has. Few keep each series busy.
const scopes = 3

// defineSeries returns two sequences with series for each mode. The first resets daily and has a
// format, which shows the whole series. All keep one past period, so that each new day closes one.
func defineSeries(prefix string) []ids.Definition {
	define := func(mode ids.Mode, name string, reset ids.Reset, zone string, scoped bool, format string) ids.Definition {
		def := ids.DefineCounter(fmt.Sprintf("%s/%v/%s", prefix, mode, name))
		def.Mode, def.Reset, def.Zone, def.Scoped, def.TextFormat, def.Ledger = mode, reset, zone, scoped, format, mode == ids.Gapless && scoped
		if reset != ids.Never {
			def.KeepPeriods = 1
		}
		return def.WithDefaults()
	}
	return []ids.Definition{
		define(ids.Unique, "daily", ids.Daily, "Asia/Shanghai", true, "{scope}-{yyyy}{mm}{dd}-{n:base32:4}"),
		define(ids.Ordered, "daily", ids.Daily, "America/New_York", false, "{yyyy}{mm}{dd}{n:10}"),
		define(ids.Gapless, "daily", ids.Daily, "Europe/Berlin", true, "INV-{scope}-{yyyy}{mm}{dd}-{n:6}{check}"),
		define(ids.Unique, "monthly", ids.Monthly, "UTC", false, ""),
		define(ids.Ordered, "scoped", ids.Never, "", true, ""),
		define(ids.Gapless, "yearly", ids.Yearly, "UTC", false, ""),
	}
}

// issuer is one way to ask for numbers of a series. It sends the note of a request if the sequence
// has a ledger.
type issuer struct {
	*connection
	issue func(context.Context, *sequence, request) (client.Issued, error)
}

func issueViaSDK(c *connection) issuer {
	return issuer{c, func(ctx context.Context, s *sequence, req request) (client.Issued, error) {
		handle := c.Sequence(s.Name).On(req.date)
		if s.Scoped {
			handle = handle.Scope(req.scope.String())
		}
		return handle.Issue(ctx, client.Request{Count: int(req.count), Key: req.keyText(), Note: s.note(req)})
	}}
}

func issueViaStub(c *connection) issuer {
	stub := idraftv1.NewIDServiceClient(c.Conn())
	return issuer{c, func(ctx context.Context, s *sequence, req request) (issued client.Issued, err error) {
		reply, err := stub.Next(ctx, &idraftv1.NextRequest{
			Sequence: s.Name, Count: &req.count, Key: req.keyText(), Note: s.note(req),
			Series: &idraftv1.SeriesChoice{Scope: req.scope.String(), Date: req.date.String()},
		})
		if err == nil {
			issued.Numbers, issued.Texts = reply.GetIds(), reply.GetTexts()
			issued.Period, err = parsePeriod(reply.GetPeriod().GetFirstDay())
		}
		return issued, err
	}}
}

func parsePeriod(firstDay string) (ids.Date, error) {
	if firstDay == "" {
		return 0, nil
	}
	return ids.ParseDate(firstDay)
}

// pickSeries chooses a sequence with series, mostly a daily one.
func (w *Workload) pickSeries(random *rand.Rand, mode ids.Mode) *sequence {
	for {
		if s := anyOf(random, w.withRole(serial)); s.Mode == mode && (s.Reset == ids.Daily || random.IntN(3) == 0) {
			return s
		}
	}
}

// drawOnSeries starts a caller of the series of some modes. It makes several calls in a row, so that
// a series is asked often enough for the leader to reserve ahead.
func (w *Workload) drawOnSeries(ctx context.Context, via issuer, of ...ids.Mode) {
	w.repeat(2*pace, func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, randomTimeout(random))
		defer cancel()
		s := w.pickSeries(random, anyOf(random, of))
		for range 1 + random.IntN(3) {
			if w.draw(ctx, via, s, w.seriesRequest(random, s)) != nil && ctx.Err() != nil {
				return
			}
		}
	})
}

// followFloors starts a caller for each daily sequence. It draws on the oldest open period until
// that closes, and keeps trying the last one that did.
func (w *Workload) followFloors(ctx context.Context) {
	for _, s := range w.withRole(serial) {
		if s.Reset != ids.Daily {
			continue
		}
		oldest := ids.Daily.Add(w.today(s), -s.KeepPeriods)
		w.repeat(2*pace, func(random *rand.Rand) {
			ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
			defer cancel()
			req := w.seriesRequest(random, s)
			req.date = ids.Daily.Add(oldest, -random.IntN(2))
			if err := w.draw(ctx, issueViaStub(anyOf(random, w.stubs)), s, req); seriesOutcome(err) == history.Closed {
				oldest = ids.Daily.Add(req.date, 1)
			}
		})
	}
}

// seriesRequest is [Workload.request] with a scope and, at times, a date. A key keeps its scope but
// not its date, since it must get its old numbers whatever date it names.
func (w *Workload) seriesRequest(random *rand.Rand, s *sequence) request {
	req := w.request(random, s)
	if s.Scoped && req.scope == 0 {
		req.scope = history.Scope(1 + random.IntN(scopes))
	}
	if req.date = 0; s.Reset != ids.Never && random.IntN(3) == 0 {
		req.date = w.randomDate(random, s)
	}
	return req
}

// randomDate returns a day of a period around today's. Some are closed, and some not yet open.
func (w *Workload) randomDate(random *rand.Rand, s *sequence) ids.Date {
	period := s.Reset.Add(s.Reset.Period(w.today(s)), anyOf(random, []int{-3, -2, -2, -1, -1, -1, 0, 1, 2}))
	if s.Reset == ids.Daily {
		return period
	}
	return ids.Daily.Add(period, random.IntN(28))
}

// today returns the true date in the zone of s.
func (w *Workload) today(s *sequence) ids.Date { return s.calendar.Date(w.cfg.Calendar.Now()) }

// draw sends req, and records each run of consecutive numbers in the answer.
func (w *Workload) draw(ctx context.Context, via issuer, s *sequence, req request) error {
	op := history.Op{Call: history.Take, Client: via.index, Sequence: s.index, Key: req.key, Scope: req.scope, Date: req.date}
	// Each date has a handle of its own, and only the numbers of one handle rise.
	if req.date == 0 && req.key == 0 {
		op.Call = history.Next
	}
	var earliest func() time.Time
	if via.buffered && s.Mode == ids.Unique && s.Reset != ids.Never && req.date == 0 {
		earliest = via.clock.Watch()
	}
	op.Start = w.cfg.Recorder.Now()
	issued, err := via.issue(ctx, s, req)
	op.End = w.cfg.Recorder.Now()

	var runs []history.Op
	if err == nil {
		if op.Period = issued.Period; earliest != nil {
			if at := earliest(); !at.IsZero() {
				op.Today = s.calendar.Date(at)
			}
		}
		runs, err = s.runsOf(op, issued, req.count)
	}
	if err != nil {
		if op.Outcome = s.outcome(err, true); op.Outcome == history.Closed {
			op.Today = w.today(s)
		}
		runs = []history.Op{op}
	}
	for _, run := range runs {
		if run.Outcome == history.OK {
			s.books.note(run.Series(), run.First+run.Count)
			req.series, req.first = run.Series(), run.First
		}
		w.cfg.Recorder.Record(run)
	}
	w.finishRequest(s, req, err == nil || op.Outcome == history.Voided)
	return err
}

// runsOf returns a copy of op for each run of consecutive numbers in an answer. It fails if the
// answer does not fit the request.
func (s *sequence) runsOf(op history.Op, issued client.Issued, count int64) (runs []history.Op, err error) {
	numbers := issued.Numbers
	if s.TextFormat != "" {
		if numbers, err = s.numbersWithin(issued, op.Series()); err != nil {
			return nil, err
		}
	}
	for i, number := range numbers {
		if i == 0 || number != numbers[i-1]+1 {
			if op.Outcome, op.First = history.OK, number; s.TextFormat != "" {
				op.Text = history.DigestOf(issued.Texts[i])
			}
			runs = append(runs, op)
		}
		runs[len(runs)-1].Count++
	}
	if int64(len(numbers)) != count || s.Mode == ids.Gapless && len(runs) > 1 {
		return nil, fmt.Errorf("got %v for a count of %d", numbers, count)
	}
	return runs, nil
}

// numbersWithin reads the numbers back from formatted IDs, which must all be of one series.
func (s *sequence) numbersWithin(issued client.Issued, want ids.Series) (numbers []int64, _ error) {
	for i, text := range issued.Texts {
		series, number, err := s.formatter.Parse(text)
		if err != nil || series != want || i < len(issued.Numbers) && fmt.Sprint(issued.Numbers[i]) != text {
			return nil, fmt.Errorf("%+v are not IDs of %s", issued, s.SeriesName(want))
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}

// seriesOutcome classifies the refusals that only a sequence with series may give, and returns 0
// for any other error. Most share a reason, so only their words tell them apart.
func seriesOutcome(err error) history.Outcome {
	is := func(reason ids.Reason, words string) bool {
		return errors.Is(err, reason) && strings.Contains(err.Error(), words)
	}
	switch {
	case is(ids.ErrConflict, "closed for good"):
		return history.Closed
	case is(ids.ErrConflict, "now void"):
		return history.Voided
	case is(ids.ErrConflict, "is held"):
		return history.Held
	case is(ids.ErrInvalid, "not open yet"), errors.Is(err, ids.ErrClock):
		return history.Failed
	}
	return 0
}

// advanceSeriesAtRandom starts a caller that advances series a little, so that ledgers have
// skipped spans.
func (w *Workload) advanceSeriesAtRandom(ctx context.Context) {
	w.repeat(2*adminPace, func(random *rand.Rand) {
		w.restoring.RLock()
		defer w.restoring.RUnlock()
		s := w.pickSeries(random, anyOf(random, modes))
		unlock, ok := w.tryChange(s.Mode)
		if !ok {
			return
		}
		defer unlock()
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		var scope history.Scope
		if s.Scoped {
			scope = history.Scope(1 + random.IntN(scopes))
		}
		series := ids.Series{Scope: scope.String(), Period: s.Reset.Period(w.today(s))}
		_ = w.advanceSeries(ctx, s, series, s.books.next(series)+anyOf(random, []int64{5, 50, 700}))
	})
}

func (w *Workload) advanceSeries(ctx context.Context, s *sequence, series ids.Series, to int64) error {
	s.books.note(series, to)
	op := history.Op{
		Call: history.Advance, Client: w.admin.index, Sequence: s.index, First: to,
		Scope: history.ScopeNamed(series.Scope), Date: series.Period, Period: series.Period,
	}
	return w.record(op, func(*history.Op) error {
		_, err := idraftv1.NewAdminServiceClient(w.admin.Conn()).AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{
			Name: s.Name, To: to, Series: choose(series),
		})
		return err
	})
}

func choose(series ids.Series) *idraftv1.SeriesChoice {
	return &idraftv1.SeriesChoice{Scope: series.Scope, Date: series.Period.String()}
}

// keyRetention outlasts a run, and all the days that pass in it.
func keyRetention(duration time.Duration) time.Duration {
	return duration + time.Hour + clock.MaxTurns*clock.Day
}
