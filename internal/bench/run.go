// Package bench loads a source of IDs, times its calls and checks what they
// return for duplicates. A [Target] says what is called and a [Load] how hard,
// so that idraft and other systems are measured by the same loop.
//
// The loop allocates nothing and shares nothing between callers. It reads the
// clock once a call, which shows in calls that take only nanoseconds. Its
// memory does not grow with the length of a run.
package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
)

// grace is how long calls may go on after the end of a run before they are cancelled.
const grace = 10 * time.Second

// Call is one request of one caller. A single ID is a Range with Count 1 and
// Increment 1. Every call of a run gets the same ctx.
type Call func(ctx context.Context) (ids.Range, error)

// Load says how hard a target is called.
type Load struct {
	Callers int
	// Warmup comes first, and its calls are only checked for duplicates. Duration
	// follows, and its calls are also counted and timed.
	Duration, Warmup time.Duration
	// Rate is the calls a second of all callers together, or 0 for a closed loop.
	// At a fixed rate, latency counts from the time at which a call was due, so
	// that a stall shows in every call that it delays (no coordinated omission).
	Rate float64
}

// Target is a source of IDs. It can serve several runs, one after another.
type Target struct {
	// Open returns the call of one caller, which only one goroutine uses.
	Open func(caller int) (Call, error)
	// Close is for the target's owner to call; [Run] does not.
	Close func()
	// Sequence tells which sequence a call took its IDs from, since equal IDs are
	// duplicates only within one. Nil means that there is only one sequence.
	// A caller's calls count from 0 at Open, failed ones included.
	Sequence func(caller, call int) int
}

// Result is what a run measured.
type Result struct {
	// Calls includes the Errors. Duplicates counts IDs.
	Calls, Errors, IDs, Duplicates int64
	// Rate is successful calls a second.
	Rate float64
	// These are the latencies of successful calls. Percentiles are up to 1.6% too high.
	P50, P99, P999, Max time.Duration
	FirstError          string
	// Sampled says that only some of the IDs were checked for duplicates.
	Sampled bool
	// Unsent counts the calls of a fixed rate that were still waiting their
	// turn when the run was cut off. The latencies leave them out.
	Unsent int64
}

// Run puts load on target. Failed calls are counted, and do not end the run.
func Run(ctx context.Context, load Load, target Target) (Result, error) {
	if load.Callers < 1 || load.Duration <= 0 || load.Warmup < 0 || !(load.Rate >= 0) {
		return Result{}, errors.New("a load needs callers and a duration, and no negative warm-up or rate")
	}
	callers := make([]*caller, load.Callers)
	for i := range callers {
		call, err := target.Open(i)
		if err != nil {
			return Result{}, fmt.Errorf("open caller %d: %w", i, err)
		}
		callers[i] = &caller{index: i, call: call, sequence: target.Sequence, ledger: newLedger(maxSpans / load.Callers)}
	}

	// The run ends by cancellation, because a deadline would be sent with each request
	// and cost the server a timer.
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(load.Warmup+load.Duration+grace, cancel).Stop()
	var group sync.WaitGroup
	start := time.Now()
	for _, c := range callers {
		group.Go(func() {
			if load.Rate == 0 {
				c.closedLoop(running, load, start)
			} else {
				c.fixedRate(running, load, start)
			}
		})
	}
	group.Wait()
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	return summarize(callers, max(load.Duration, time.Since(start)-load.Warmup)), nil
}

func summarize(callers []*caller, elapsed time.Duration) Result {
	var (
		r          Result
		latency    histogram
		ledgers    []*ledger
		firstError time.Duration
	)
	for _, c := range callers {
		latency.merge(&c.latency)
		ledgers = append(ledgers, &c.ledger)
		r.Errors += c.errors
		r.IDs += c.ids
		r.Unsent += c.unsent
		r.Sampled = r.Sampled || c.ledger.mask != 0
		if c.firstError != nil && (r.FirstError == "" || c.firstErrorAt < firstError) {
			r.FirstError, firstError = c.firstError.Error(), c.firstErrorAt
		}
	}
	r.Calls = latency.total + r.Errors
	r.Rate = float64(latency.total) / elapsed.Seconds()
	r.P50, r.P99, r.P999, r.Max = latency.quantile(0.5), latency.quantile(0.99), latency.quantile(0.999), latency.max
	r.Duplicates = duplicates(ledgers)
	return r
}

// caller is one goroutine's share of a run. Times count from the run's start.
type caller struct {
	index    int
	call     Call
	sequence func(caller, call int) int

	calls               int
	ids, errors, unsent int64
	firstError          error
	firstErrorAt        time.Duration
	ledger              ledger
	latency             histogram
}

// closedLoop starts each call as soon as the last one returns. It uses the end of one
// call as the start of the next, which saves a reading of the clock.
func (c *caller) closedLoop(ctx context.Context, load Load, start time.Time) {
	for now := time.Since(start); now < load.Warmup+load.Duration && ctx.Err() == nil; {
		now = c.callOnce(ctx, start, now, load.Warmup)
	}
}

// fixedRate makes this caller's share of evenly spaced calls, and skips none when it is late.
func (c *caller) fixedRate(ctx context.Context, load Load, start time.Time) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	turns := int64(math.Ceil((load.Warmup + load.Duration).Seconds() * load.Rate))
	step := int64(load.Callers)
	var now time.Duration
	for turn := int64(c.index); turn < turns; turn += step {
		intended := time.Duration(float64(turn) * float64(time.Second) / load.Rate)
		if intended > now {
			timer.Reset(intended - time.Since(start))
			select {
			case <-timer.C:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			c.unsent = (turns - turn + step - 1) / step
			return
		}
		now = c.callOnce(ctx, start, intended, load.Warmup)
	}
}

// callOnce makes one call, measures its latency from the time from, and returns the
// time at which it ended.
func (c *caller) callOnce(ctx context.Context, start time.Time, from, warmup time.Duration) time.Duration {
	got, err := c.call(ctx)
	now := time.Since(start)
	if err == nil {
		space := 0
		if c.sequence != nil {
			space = c.sequence(c.index, c.calls)
		}
		c.ledger.add(space, got)
	}
	if errors.Is(err, ids.ErrBackwards) { // the Go client refuses a repeated range before the ledger sees it
		c.ledger.repeats++
	}
	c.calls++
	switch {
	case now < warmup:
	case err == nil:
		c.ids += got.Count
		c.latency.add(now - from)
	default:
		if c.errors++; c.errors == 1 {
			c.firstError, c.firstErrorAt = err, now
		}
	}
	return now
}

// stepBits divides each power of two into 64 buckets.
const stepBits = 6

// histogram counts durations in buckets of bounded relative width.
type histogram struct {
	total   int64
	max     time.Duration
	buckets [(64 - stepBits) << stepBits]int64
}

func (h *histogram) add(d time.Duration) {
	d = max(d, 0)
	shift := max(bits.Len64(uint64(d))-stepBits-1, 0)
	h.buckets[shift<<stepBits+int(d>>shift)]++
	h.total++
	h.max = max(h.max, d)
}

func (h *histogram) merge(other *histogram) {
	for i := range h.buckets {
		h.buckets[i] += other.buckets[i]
	}
	h.total += other.total
	h.max = max(h.max, other.max)
}

// quantile returns the upper bound of the quantile's bucket, so that it never
// understates a latency.
func (h *histogram) quantile(q float64) time.Duration {
	rank := int64(math.Ceil(q * float64(h.total)))
	for i := range h.buckets {
		if rank -= h.buckets[i]; rank <= 0 {
			shift := max(i>>stepBits-1, 0)
			return min(time.Duration(i-shift<<stepBits+1)<<shift-1, h.max)
		}
	}
	return h.max
}
