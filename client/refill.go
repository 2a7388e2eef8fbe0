package client

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// maxStockRanges stops refills ahead of need when they come in small pieces.
	maxBufferedRanges = 256
	// maxShare keeps one client's runway to this fraction of what a sequence has left.
	shareDivisor         = 16
	cooldownAfterRefusal = time.Second
)

// runway returns how many IDs to hold. The caller holds mu.
func (b *buffer) runway() int64 {
	d, count := b.sequence.definition.Load(), b.demand.forecast()
	// Past the capacity, the max has been raised to a value not known here.
	if capacity := d.Capacity(); b.refillEnd <= capacity {
		count = min(count, int64((capacity-b.refillEnd)/shareDivisor))
	}
	return max(count, min(d.RangeSize, maxForecast))
}

// shortfall returns how many IDs to ask for now, if any. The caller holds mu.
func (b *buffer) shortfall() int64 {
	runway := b.runway()
	low := runway - runway/blocksPerRunway
	if b.queue.count >= b.wanted && (b.queue.count >= low || len(b.queue.ranges) >= maxBufferedRanges) {
		return 0
	}
	rangeSize := b.sequence.definition.Load().RangeSize
	return max(b.wanted+runway+runway/4-b.queue.count, rangeSize)
}

// startRefill refills in the background until the runway is met or the cluster
// refuses. The first request ends at deadline, so that a caller who waits for
// it hears in time why it failed. The caller holds mu.
func (b *buffer) startRefill(deadline time.Time) {
	c := b.sequence.client
	b.refilling = newFuture()
	count := b.shortfall()
	if b.refillEnd == 0 {
		count = 0
	}
	c.tasks.spawn(func() {
		ctx, cancel := context.WithDeadline(c.tasks.ctx, deadline)
		defer cancel()
		granted, err := c.batcher.do(ctx, rangeRequest{sequence: b.sequence, count: count, refill: true})
		if errors.Is(err, ids.ErrUnavailable) {
			c.tasks.sleep(c.tasks.ctx, minBackoff)
		}
		b.completeRefill(granted, err)
	})
}

// land records the outcome of a refill and starts the next, if one is due.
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
	// maxForesight bounds a forecast at this multiple of the IDs really used,
	// so that a short burst is not taken for a steady rate.
	maxExtrapolation = 16
	// maxForecast is a minute of a core that does nothing but take IDs.
	maxForecast = 1 << 34
)

// demand measures how fast IDs are used. The past fades with a time constant
// of half a runway.
type demand struct {
	last time.Time
	// used IDs over span runways, both faded alike.
	used, span float64
}

// record notes that n IDs were used, evenly, since the last record.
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

// forecast returns how many IDs one runway will use.
func (d *demand) forecast() int64 {
	return int64(min(d.used/max(d.span, 1.0/maxExtrapolation), maxForecast))
}
