package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
)

// grace is how long calls may go on after the end of a run.
const grace = 10 * time.Second

// Call is one request of one caller. A single ID is a Range with Count 1 and
// Increment 1. Every call of a run gets the same ctx.
type Call func(ctx context.Context) (ids.Range, error)

// Load says how hard a target is called.
type Load struct {
	Callers int
	// Duration is measured, and follows Warmup, which is only checked for duplicates.
	Duration, Warmup time.Duration
	// Rate is the calls a second of all callers together, or 0 for a closed
	// loop. Latency then counts from the intended start, so that a stall weighs
	// on every call that it delays.
	Rate float64
}

// Target is a source of IDs. It can serve several runs, one after another.
type Target struct {
	// Open returns the call of one caller, which only one goroutine uses.
	Open func(caller int) (Call, error)
	// Close is for the target's owner to call; [Run] does not.
	Close func()
	// Sequence tells which ID space a call drew from; nil means there is one.
	// A caller's calls count from 0 at Open, failed ones included.
	Sequence func(caller, call int) int
}

// Result is what a run measured.
type Result struct {
	// Calls includes the Errors. Duplicates counts IDs.
	Calls, Errors, IDs, Duplicates int64
	// Rate is successful calls a second.
	Rate float64
	// These are of successful calls. Percentiles are up to 1.6% too high.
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

	// A deadline would travel with each request, and cost the server a timer.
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
