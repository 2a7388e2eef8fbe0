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
	// Count is 0 for the sequence's range size.
	Count int64
	Key   string
	// Seen is the highest Result.Seen that the client has had.
	Seen ids.Position
	// Refill allows a shorter range.
	Refill bool
	// Scrambles says that the caller turns the values into IDs with the sequence's key.
	Scrambles bool
	// Err, if set, is the answer: the caller has found the request malformed.
	Err error
}

// Result answers one Request.
type Result struct {
	Range ids.Range
	// Seen is the position just past the range.
	Seen ids.Position
	Err  error
}

// batch is the work of one call to Ranges.
type batch struct {
	*Leader
	requests  []Request
	results   []Result
	windows   []*window // nil for a request that is already refused
	confirmed bool
}

// Ranges answers each request, or fails as a whole with an unknown outcome.
func (l *Leader) Ranges(ctx context.Context, requests []Request) ([]Result, error) {
	if l.term.Context().Err() != nil {
		return nil, cluster.ErrNotLeader
	}
	b := batch{Leader: l, requests: requests, results: make([]Result, len(requests)), windows: make([]*window, len(requests))}
	b.findWindows()
	if err := b.confirmOrdered(ctx); err != nil {
		return nil, err
	}
	if err := b.cutFromWindows(ctx); err != nil {
		return nil, err
	}
	if err := b.grantGapless(ctx); err != nil {
		return nil, err
	}
	if err := b.confirmRefusals(ctx); err != nil {
		return nil, err
	}
	b.count()
	return b.results, nil
}

func (b *batch) findWindows() {
	for i, req := range b.requests {
		var w *window
		err := req.Err
		if err == nil {
			w, err = b.window(req.Sequence)
		}
		if err == nil {
			err = cmp.Or(checkKind(req, w.kind), checkMode(req, w.mode))
		}
		if b.results[i].Err = err; err == nil {
			b.windows[i] = w
		}
	}
}

// checkKind keeps a caller from taking for IDs values that are none.
func checkKind(req Request, kind ids.Kind) error {
	switch {
	case kind == ids.Counter && req.Scrambles:
		return ids.ErrInvalid.Errorf("sequence %q is not scrambled", req.Sequence)
	case kind == ids.Counter, kind == ids.Scrambled && req.Scrambles:
		return nil
	}
	return ids.ErrInvalid.Errorf("sequence %q is a %v sequence, whose IDs form no range: ask for the next IDs instead", req.Sequence, kind)
}

func checkMode(req Request, mode ids.Mode) error {
	switch {
	case req.Refill && mode != ids.Unique:
		return ids.ErrInvalid.Errorf("sequence %q is %v, so its IDs cannot be buffered", req.Sequence, mode)
	case req.Key != "" && mode != ids.Gapless:
		return fsm.ErrNoKeys(req.Sequence, mode)
	case req.Key == "" && mode == ids.Gapless:
		return ids.ErrInvalid.Errorf("sequence %q is gapless, so a request needs a key with which it can be retried (over HTTP, Idempotency-Key)", req.Sequence)
	case req.Key != "":
		return ids.CheckKey(req.Key)
	}
	return nil
}

// confirmOrdered keeps real-time order. If a later leader answered anyone before
// this batch arrived, the round fails; every other answer so far lies below this
// Term's windows or was cut from them.
func (b *batch) confirmOrdered(ctx context.Context) error {
	for _, w := range b.windows {
		if w != nil && w.mode == ids.Ordered {
			return b.confirm(ctx)
		}
	}
	return nil
}

// confirmRefusals keeps a deposed leader from passing its stale view off as
// final: "no such sequence", "exhausted", "gone backwards".
func (b *batch) confirmRefusals(ctx context.Context) error {
	for i, result := range b.results {
		if result.Err != nil && b.requests[i].Err == nil {
			return b.confirm(ctx)
		}
	}
	return nil
}

func (b *batch) confirm(ctx context.Context) error {
	if b.confirmed {
		return nil
	}
	b.confirmed = true
	return b.term.Confirm(ctx)
}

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
		if b.results[i], wait = w.take(b.requests[i]); wait != nil {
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

func (b *batch) await(ctx context.Context, waiters map[int]*waiter) error {
	defer func() {
		for _, wait := range waiters {
			wait.gone.Store(true)
		}
		b.waiting.Add(-int64(len(waiters)))
	}()
	for i, wait := range waiters {
		select {
		case b.results[i] = <-wait.result:
		case <-b.term.Context().Done():
			return cluster.ErrNotLeader
		case <-ctx.Done():
			return errTimeout
		}
	}
	return nil
}

// grantGapless answers from committed entries alone.
func (b *batch) grantGapless(ctx context.Context) error {
	var grants []fsm.Command
	var places []int
	for i, w := range b.windows {
		if req := b.requests[i]; w != nil && w.mode == ids.Gapless {
			grants = append(grants, &fsm.Grant{Name: req.Sequence, Key: req.Key, Count: req.Count, Seen: req.Seen})
			places = append(places, i)
		}
	}
	if grants == nil {
		return nil
	}
	results, err := b.queue.commit(ctx, grants, nil)
	if errors.Is(err, errBusy) {
		// This may be the retry of a grant that was committed. A final refusal would
		// make its caller drop the key, and leave a hole.
		return ids.ErrUnavailable.Errorf("%v", err)
	}
	if err != nil {
		return err
	}
	b.confirmed = true // an entry made after the batch arrived proves the lead as a round does
	for n, result := range results {
		b.results[places[n]] = grantResult(result)
	}
	return nil
}

func grantResult(r fsm.Result) Result {
	if r.Err != nil {
		return Result{Err: r.Err}
	}
	return Result{Range: r.Sequence.Range(r.From, r.To), Seen: r.To}
}

func (b *batch) count() {
	a := b.allocator
	var granted [len(a.granted)]float64
	for i, result := range b.results {
		if result.Err == nil {
			granted[b.windows[i].mode] += float64(result.Range.Count)
		} else if errors.Is(result.Err, ids.ErrBackwards) {
			a.backwards.Inc()
			if now := time.Now().Unix(); a.warned.Swap(now) != now {
				a.log.Error("refused a client that is ahead of the cluster", "err", result.Err)
			}
		}
	}
	for mode, count := range granted {
		if count > 0 {
			a.granted[mode].Add(count)
		}
	}
}
