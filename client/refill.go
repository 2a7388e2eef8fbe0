package client

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// maxBufferedRanges bounds the queue when refills come in small pieces that
	// cannot be joined. Beyond it, the buffer is refilled only for callers that
	// wait.
	maxBufferedRanges = 256
	// runwayShareDivisor limits a runway to a sixteenth of the IDs that the sequence
	// has left, so that one client cannot take most of a small sequence.
	runwayShareDivisor = 16
	// cooldownAfterRefusal is how long background refills pause after one is
	// refused.
	cooldownAfterRefusal = time.Second
)

// runway returns how many IDs the buffer should hold: the forecast demand, limited
// to a share of what the sequence has left, but at least the range size. The caller
// holds mu.
func (b *buffer) runway() int64 {
	d, count := b.sequence.definition.Load(), b.demand.forecast()
	// A refill that ended beyond the capacity shows that the max was raised after
	// the definition was fetched. What is left is then unknown, and sets no limit.
	if capacity := d.Capacity(); b.refillEnd <= capacity {
		count = min(count, int64((capacity-b.refillEnd)/runwayShareDivisor))
	}
	return max(count, min(d.RangeSize, maxForecast))
}

// shortfall returns how many IDs a refill should ask for, or 0 if none is due. One
// is due when blocked callers want more than is buffered, or when the buffer has
// fallen a block below the runway. It asks for enough to serve those callers and
// leave a runway and a quarter. The caller holds mu.
func (b *buffer) shortfall() int64 {
	runway := b.runway()
	low := runway - runway/blocksPerRunway
	if b.queue.count >= b.wanted && (b.queue.count >= low || len(b.queue.ranges) >= maxBufferedRanges) {
		return 0
	}
	rangeSize := b.sequence.definition.Load().RangeSize
	return max(b.wanted+runway+runway/4-b.queue.count, rangeSize)
}

// startRefill sends one refill request in the background; completeRefill starts the
// next if more is needed. The request gives up at deadline, so that a caller who
// waits for it learns the cause of a failure within its own deadline. The caller
// holds mu.
func (b *buffer) startRefill(deadline time.Time) {
	c := b.sequence.client
	b.refilling = newFuture()
	count := b.shortfall()
	// The first refill asks for the sequence's range size.
	if b.refillEnd == 0 {
		count = 0
	}
	c.tasks.spawn(func() {
		ctx, cancel := context.WithDeadline(c.tasks.ctx, deadline)
		defer cancel()
		granted, err := c.batcher.do(ctx, rangeRequest{sequence: b.sequence, count: count, refill: true})
		// completeRefill retries at once, so pause here to keep that loop from
		// spinning.
		if errors.Is(err, ids.ErrUnavailable) {
			c.tasks.sleep(c.tasks.ctx, minBackoff)
		}
		b.completeRefill(granted, err)
	})
}

// completeRefill records the outcome of a refill and wakes the callers that wait
// for it. Unless the refill was refused, it starts another if one is still due. So
// during an outage the buffer keeps trying, even with no caller waiting.
func (b *buffer) completeRefill(granted ids.Range, err error) {
	c := b.sequence.client
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.refilling
	b.refilling = nil
	defer close(f.done)

	switch {
	case c.tasks.stopped():
		f.refusal = ErrClosed
	case err == nil:
		b.queue.push(granted)
		b.refillEnd = b.sequence.definition.Load().PositionFrom(granted.Last()) + 1
		b.cooldownUntil = time.Time{}
	case !errors.Is(err, ids.ErrUnavailable):
		f.refusal = err
		b.cooldownUntil = time.Now().Add(cooldownAfterRefusal)
		if errors.Is(err, ids.ErrBackwards) {
			b.backwardsErr = err
		}
	}
	if f.refusal == nil && b.shortfall() > 0 {
		b.startRefill(time.Now().Add(c.config.Timeout))
	}
}

const (
	// maxExtrapolation limits a forecast to this multiple of the IDs really used,
	// so that a short burst is not mistaken for a steady rate.
	maxExtrapolation = 16
	// maxForecast is about as many IDs as one core can take in a minute.
	maxForecast = 1 << 34
)

// demand estimates the rate at which IDs are used, as an exponentially weighted
// average whose time constant is half of [Config.Runway].
type demand struct {
	last time.Time
	// used is a number of IDs, and span the time in which they were used, as a
	// multiple of [Config.Runway]. Both decay at the same rate.
	used, span float64
}

// record adds n IDs, which it assumes were used at an even rate since the last
// record.
func (d *demand) record(now time.Time, n int64, runway time.Duration) {
	weight := 1.0
	if age := 2 * float64(now.Sub(d.last)) / float64(runway); age > 0 && !d.last.IsZero() {
		faded := -math.Expm1(-age)
		d.used *= 1 - faded
		d.span = d.span*(1-faded) + faded/2
		weight = faded / age
	}
	d.used += weight * float64(n)
	d.last = now
}

// forecast returns how many IDs will be used in one [Config.Runway] at the recent
// rate.
func (d *demand) forecast() int64 {
	return int64(min(d.used/max(d.span, 1.0/maxExtrapolation), maxForecast))
}
