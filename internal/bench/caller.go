package bench

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/idraft/idraft/ids"
)

// caller is one goroutine's share of a run. Times count from the run's start.
type caller struct {
	index    int
	call     Call
	sequence func(caller, call int) int

	made                int
	ids, errors, unsent int64
	firstError          error
	firstErrorAt        time.Duration
	ledger              ledger
	latency             histogram
}

// closedLoop takes the end of one call for the start of the next, which saves a reading of the clock.
func (c *caller) closedLoop(ctx context.Context, load Load, start time.Time) {
	for now := time.Since(start); now < load.Warmup+load.Duration && ctx.Err() == nil; {
		now = c.once(ctx, start, now, load.Warmup)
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
		now = c.once(ctx, start, intended, load.Warmup)
	}
}

// once makes a call that counts as begun at from, and returns when it ended.
func (c *caller) once(ctx context.Context, start time.Time, from, warmup time.Duration) time.Duration {
	got, err := c.call(ctx)
	now := time.Since(start)
	if err == nil {
		space := 0
		if c.sequence != nil {
			space = c.sequence(c.index, c.made)
		}
		c.ledger.add(space, got)
	}
	if errors.Is(err, ids.ErrBackwards) { // the Go client refuses a repeated range before the ledger sees it
		c.ledger.repeats++
	}
	c.made++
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
