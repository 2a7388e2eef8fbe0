package alloc

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// Request asks for one range.
type Request struct {
	Sequence string
	Series   Choice
	// Count is the number of values, or 0 for the sequence's range size, or for all that is
	// left if that is less.
	Count int64
	// Key identifies a request for a gapless sequence, and is the same in its retries.
	Key string
	// Seen is the highest Result.Seen that the client has received for the sequence. The
	// request is refused with [ids.ErrBackwards] if a new range would start below it.
	Seen ids.Position
	// SeenPeriod is the period to which Seen belongs. In any other, Seen says nothing.
	SeenPeriod ids.Date
	// Refill marks a request that fills a client's runway. Its range may be shorter than
	// Count.
	Refill bool
	// Scrambles says that the caller will scramble the values with the sequence's key.
	Scrambles bool
	// Finishes says that the caller will apply the sequence's format or shards to the values.
	Finishes bool
	// Note is for the ledger.
	Note string
	// Err is set if the caller has already found the request malformed. It is returned as
	// the request's result, so that results line up with requests.
	Err error
}

// Result answers one Request.
type Result struct {
	Range ids.Range
	// Seen is the position just past the range.
	Seen   ids.Position
	Period Period
	Err    error
}

// batch is the state of one call to Ranges. Its slices share their indexes.
type batch struct {
	*Leader
	requests []Request
	results  []Result
	windows  []*window // nil for a request that is already refused
	// periods is nil unless some request is for a sequence with series.
	periods []ids.Date
	// confirmed is set once the leadership has been checked for this batch, so that a
	// batch costs at most one quorum round.
	confirmed bool
}

// Ranges answers a batch of requests, which may be for different sequences and modes. Each
// result holds a range or the reason why that request was refused.
//
// If Ranges itself returns an error, the outcome of the whole batch is unknown, and the
// caller may retry it. Ranges that were already cut from windows are skipped for good. A
// gapless request that was committed gets the same range again, for as long as the
// sequence retains its key.
func (l *Leader) Ranges(ctx context.Context, requests []Request) ([]Result, error) {
	if l.leadership.Context().Err() != nil {
		return nil, cluster.ErrNotLeader
	}
	b := batch{Leader: l, requests: requests, results: make([]Result, len(requests)), windows: make([]*window, len(requests))}
	b.findWindows()
	if err := b.choosePeriods(ctx); err != nil {
		return nil, err
	}
	if l.leadership.OutOfTouch() {
		if err := b.confirm(ctx); err != nil {
			return nil, err
		}
	}
	if err := b.confirmOrdered(ctx); err != nil {
		return nil, err
	}
	if err := b.cutFromWindows(ctx); err != nil {
		return nil, err
	}
	if err := b.grantGapless(ctx); err != nil {
		return nil, err
	}
	if err := b.grantLastRanges(ctx); err != nil {
		return nil, err
	}
	if err := b.confirmRefusals(ctx); err != nil {
		return nil, err
	}
	b.describePeriods()
	b.recordMetrics()
	return b.results, nil
}

// findWindows looks up the window for each request, and refuses the requests that do not
// suit their sequence.
func (b *batch) findWindows() {
	for i, req := range b.requests {
		var w *window
		err := req.Err
		if err == nil {
			w, err = b.window(req.Sequence)
		}
		if err == nil {
			err = cmp.Or(w.checkChoice(req.Series), checkKind(req, w.kind), w.checkFinishes(req.Finishes), checkMode(req, w.mode), w.checkNote(req.Note))
		}
		if b.results[i].Err = err; err == nil {
			b.windows[i] = w
		}
	}
}

// checkKind refuses a range to a caller that would mistake raw counter values for IDs. The
// values of a scrambled sequence become IDs only once the caller scrambles them, and
// Snowflake IDs and UUIDs form no range at all.
func checkKind(req Request, kind ids.Kind) error {
	switch {
	case kind == ids.Counter && req.Scrambles:
		return ids.ErrInvalid.Errorf("sequence %q is not scrambled", req.Sequence)
	case kind == ids.Counter, kind == ids.Scrambled && req.Scrambles:
		return nil
	}
	return ids.ErrInvalid.Errorf("sequence %q is a %v sequence, whose IDs form no range: ask for the next IDs instead", req.Sequence, kind)
}

// checkFinishes is like checkKind, for the values of a sequence with a format or shards.
func (w *window) checkFinishes(finishes bool) error {
	if !finishes && w.fixed.NeedsFinishing() {
		return ids.ErrInvalid.Errorf("sequence %q has a format or shards, so its counter's values are not its IDs: "+
			"ask for the next IDs instead, or use a client that knows formats and shards", w.name)
	}
	return nil
}

// checkNote refuses a note that would be lost.
func (w *window) checkNote(note string) error {
	switch {
	case note == "":
		return nil
	case !w.fixed.Ledger:
		return ids.ErrInvalid.Errorf("sequence %q keeps no ledger: leave the note out", w.name)
	}
	return ids.CheckNote(note)
}

// checkMode allows a refill only in unique mode, and requires a key in gapless mode and no
// other.
func checkMode(req Request, mode ids.Mode) error {
	switch {
	case req.Refill && mode != ids.Unique:
		return ids.ErrInvalid.Errorf("sequence %q is %v, so its IDs cannot be buffered", req.Sequence, mode)
	case req.Key != "" && mode != ids.Gapless:
		return fsm.ErrNoKeys(req.Sequence, mode)
	case req.Key == "" && mode == ids.Gapless:
		return ids.ErrInvalid.Errorf("sequence %q is gapless, so a request needs a key with which it can be retried (over HTTP, Idempotency-Key; on the route draw, the parameter key)", req.Sequence)
	case req.Key != "":
		return ids.CheckKey(req.Key)
	}
	return nil
}

// choosePeriods gives a period to each request for a sequence that resets. It reads cluster time
// once, and only if there is such a request.
func (b *batch) choosePeriods(ctx context.Context) (err error) {
	var now time.Time
	for i, w := range b.windows {
		if w == nil || !w.fixed.HasSeries() {
			continue
		}
		if b.periods == nil {
			b.periods = make([]ids.Date, len(b.requests))
		}
		if w.periods != nil && now.IsZero() {
			if now, err = b.Now(ctx); err != nil {
				return err
			}
		}
		req := &b.requests[i]
		id, refusal := w.choose(req.Series, now)
		// A kept key is answered whatever its date, since its caller has no other way to learn its number.
		if refusal != nil && req.Key != "" {
			switch _, period, err := b.leadership.State().Lookup(req.Sequence, req.Series.Scope, req.Key); {
			case err == nil:
				id.Period, refusal = period, nil
			case errors.Is(err, ids.ErrConflict): // its number is void
				refusal = err
			}
		}
		if b.periods[i] = id.Period; refusal != nil {
			b.results[i].Err, b.windows[i] = refusal, nil
		}
	}
	return nil
}

// request returns request number i and its series, with Seen only if it belongs to that series.
func (b *batch) request(i int) (Request, ids.Series) {
	req := b.requests[i]
	if b.periods == nil {
		return req, ids.Series{}
	}
	if b.windows[i].periods != nil && req.SeenPeriod != b.periods[i] {
		req.Seen = 0
	}
	return req, ids.Series{Scope: req.Series.Scope, Period: b.periods[i]}
}

// describePeriods puts the period of each range into its result.
func (b *batch) describePeriods() {
	for i, period := range b.periods {
		if b.results[i].Err == nil {
			b.results[i].Period = b.windows[i].periods.describe(period)
		}
	}
}

// confirmOrdered runs a quorum round if any request is for an ordered sequence.
//
// Invariant: an ordered range lies above every range that was returned before its request
// arrived. If a later leader had returned one, the round fails. Otherwise each of those
// ranges came from an earlier Leadership, and lies below this Leadership's window, or was
// cut from this window earlier.
func (b *batch) confirmOrdered(ctx context.Context) error {
	for _, w := range b.windows {
		if w != nil && w.mode == ids.Ordered {
			return b.confirm(ctx)
		}
	}
	return nil
}

// confirmRefusals runs a quorum round if this leader has refused any request. Clients
// treat "not found", "exhausted" and "gone backwards" as final, and a deposed leader could
// give any of them wrongly from its stale state.
func (b *batch) confirmRefusals(ctx context.Context) error {
	for i, result := range b.results {
		if result.Err != nil && b.requests[i].Err == nil {
			return b.confirm(ctx)
		}
	}
	return nil
}

// confirm checks the leadership, unless that has been done for this batch.
func (b *batch) confirm(ctx context.Context) error {
	if b.confirmed {
		return nil
	}
	b.confirmed = true
	return b.leadership.Confirm(ctx)
}

// cutFromWindows answers the unique and ordered requests. It offers every request to its
// window before it waits for any, so that their extensions can share a log entry.
func (b *batch) cutFromWindows(ctx context.Context) error {
	var waiters map[int]*waiter
	for i, w := range b.windows {
		if w == nil || w.mode == ids.Gapless {
			continue
		}
		if b.waiting.Load() >= maxWaiting {
			b.results[i].Err = errBusy
			continue
		}
		var wait *waiter
		if b.results[i], wait = b.take(i); wait != nil {
			if waiters == nil {
				waiters = make(map[int]*waiter)
			}
			waiters[i] = wait
			b.waiting.Add(1)
		}
	}
	if waiters == nil {
		return nil
	}
	return b.await(ctx, waiters)
}

// take offers request number i to the window of its sequence or series.
func (b *batch) take(i int) (Result, *waiter) {
	req, id := b.request(i)
	if id == (ids.Series{}) {
		return b.windows[i].take(req)
	}
	return b.takeFromSeries(seriesKey{sequence: b.windows[i], id: id}, req)
}

// await collects the answers of waiters, which are keyed by the index of their request.
func (b *batch) await(ctx context.Context, waiters map[int]*waiter) error {
	defer func() {
		for _, wait := range waiters {
			wait.abandoned.Store(true)
		}
		b.waiting.Add(-int64(len(waiters)))
	}()
	for i, wait := range waiters {
		select {
		case b.results[i] = <-wait.result:
		case <-b.leadership.Context().Done():
			return cluster.ErrNotLeader
		case <-ctx.Done():
			return errTimeout
		}
	}
	return nil
}

// recordMetrics counts the IDs granted.
func (b *batch) recordMetrics() {
	a := b.allocator
	var granted [len(a.granted)]float64
	for i, result := range b.results {
		if result.Err == nil {
			granted[b.windows[i].mode] += float64(result.Range.Count)
		}
	}
	for mode, count := range granted {
		if count > 0 {
			a.granted[mode].Add(count)
		}
	}
}
