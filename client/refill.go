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
	// runwayShareDivisor limits a runway to 1/128 of the IDs that the sequence has
	// left, since a restart loses it. That shortens a runway of a minute only if this
	// client alone would use up the sequence in about two hours.
	runwayShareDivisor = 128
	// idleShareDivisor likewise limits the runway of a client that shows no demand.
	idleShareDivisor = 1024
	// leastScopeRunway takes the place of the range size as the runway of a scope that
	// shows no demand. Most scopes are quiet, and people read their numbers.
	leastScopeRunway = 16
	// maxScopeRefills bounds the refills, each a goroutine, that a client makes for
	// scopes while no caller waits. In an outage they would otherwise pile up, and fill
	// the batcher's queue.
	maxScopeRefills = 1024
	// limitsMaxAge is how long after a fetch of the sequence's limits a short refill
	// casts no doubt on them. A token's rate shortens refills too, again and again.
	limitsMaxAge = 10 * time.Second
	// cooldownAfterRefusal is how long background refills pause after one is
	// refused.
	cooldownAfterRefusal = time.Second
)

// left returns at most how many IDs the cluster has yet to grant, if the max is still
// the one that was fetched. The caller holds mu.
func (b *buffer) left() ids.Position {
	return max(b.sequence.definition.Load().Capacity(), b.refillEnd) - b.refillEnd
}

// leastRunway returns how many IDs the buffer should hold whatever the demand: the
// range size, limited to a share of what the sequence has left. The caller holds mu.
func (b *buffer) leastRunway() int64 {
	limit := int64(maxForecast)
	if b.sequence.scope != "" {
		limit = leastScopeRunway
	}
	return min(b.sequence.definition.Load().RangeSize, limit, int64(b.left()/idleShareDivisor))
}

// runway returns how many IDs the buffer should hold: the forecast demand, limited
// to a share of what the sequence has left. Near the end it is 0, so the last IDs go
// only to callers that wait for them. The caller holds mu.
func (b *buffer) runway() int64 {
	return max(b.leastRunway(), min(b.demand.forecast(), int64(b.left()/runwayShareDivisor)))
}

// checkRoom returns ErrExhausted if the buffer and the cluster together cannot have n
// IDs, if the max is still the one that was fetched. IDs claimed from the open block
// count as buffered. The caller holds mu.
func (b *buffer) checkRoom(n int64) error {
	return b.sequence.definition.Load().CheckSeriesRoom(b.sequence.series(b.period), b.refillEnd-ids.Position(b.queue.count), n)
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
	return max(b.wanted+runway+runway/4-b.queue.count, b.leastRunway())
}

// mayRefillAhead reports whether a refill may start for which no caller waits.
func (b *buffer) mayRefillAhead() bool {
	return b.sequence.scope == "" || b.sequence.client.scopeRefills.Load() < maxScopeRefills
}

// refillIfDue starts a background refill if the buffer needs one and may have it. The caller
// holds mu.
func (b *buffer) refillIfDue() {
	if now := time.Now(); b.refilling == nil && b.backwardsErr == nil && !now.Before(b.cooldownUntil) && b.shortfall() > 0 && b.mayRefillAhead() {
		b.startRefill(now.Add(b.sequence.client.config.Timeout))
	}
}

// refill is one refill of a buffer, with its outcome.
type refill struct {
	count int64
	// ahead is [buffer.ahead], first as it was before the refill and then after it.
	ahead   bool
	granted grant
	err     error
}

// startRefill sends one refill request in the background; completeRefill starts the
// next if more is needed. The request gives up at deadline, so that a caller who
// waits for it learns the cause of a failure within its own deadline. The caller
// holds mu.
//
// If the limits by which refills are sized are in doubt, it fetches those instead.
func (b *buffer) startRefill(deadline time.Time) {
	c := b.sequence.client
	b.refilling = newFuture()
	r, doubted := refill{count: b.shortfall(), ahead: b.ahead}, b.limitsDoubted
	// The first refill is small, since only its answer shows how much is left.
	if b.refillEnd == 0 {
		r.count = max(1, b.leastRunway())
	}
	if b.floor != 0 && b.sequence.definition.Load().Reset != ids.Never {
		// This refill comes after whatever raised the floor, and may be of another period.
		// An open block already lies above the floor.
		b.queue.dropBelow(b.floor)
		b.floor = 0
	}
	if b.sequence.scope != "" {
		c.scopeRefills.Add(1)
	}
	c.tasks.spawn(func() {
		ctx, cancel := context.WithDeadline(c.tasks.ctx, deadline)
		defer cancel()
		if doubted {
			r.err = b.sequence.fetchLimits(ctx)
		} else if r.granted, r.err = r.fetch(ctx, b.sequence); r.err == nil {
			b.sequence.settle(ctx)
		}
		// completeRefill retries at once, so pause here to keep that loop from
		// spinning.
		if errors.Is(r.err, ids.ErrUnavailable) {
			c.tasks.sleep(c.tasks.ctx, minBackoff)
		}
		if b.sequence.scope != "" {
			c.scopeRefills.Add(-1)
		}
		b.completeRefill(r)
	})
}

// completeRefill records the outcome of a refill and wakes the callers that wait
// for it. Unless the refill was refused, it starts another if one is still due. So
// during an outage the buffer keeps trying, even with no caller waiting.
func (b *buffer) completeRefill(r refill) {
	c, granted, err := b.sequence.client, r.granted, r.err
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.refilling
	b.refilling = nil
	defer close(f.done)
	probed := b.ahead
	b.ahead = r.ahead

	switch {
	case c.tasks.stopped():
		f.refusal = ErrClosed
	case err == nil && b.limitsDoubted:
		b.limitsDoubted = false
	case err == nil:
		d := b.sequence.definition.Load()
		if granted.period.first != b.period.first {
			b.begin(granted.period)
		}
		b.queue.push(granted.Range)
		b.refillEnd = d.PositionFrom(granted.Last()) + 1
		b.cooldownUntil, b.clockRefusal = time.Time{}, nil
		// A refill beyond the capacity shows that the max has been raised. One that is
		// shorter than any that the buffer asks for suggests that it has been lowered.
		short := granted.Count < min(r.count, b.leastRunway()) && !probed
		b.limitsDoubted = b.refillEnd > d.Capacity() || short && !b.sequence.limitsAreFresh()
	case !errors.Is(err, ids.ErrUnavailable):
		f.refusal = err
		b.cooldownUntil = time.Now().Add(cooldownAfterRefusal)
		if errors.Is(err, ids.ErrBackwards) {
			b.backwardsErr = err
		}
		if errors.Is(err, ids.ErrClock) {
			b.clockRefusal = b.clockRefusal.next(err, c.config.Now())
		}
	}
	// If the callers that wait want more than is left, those that can still be served
	// start the next refill themselves.
	if f.refusal == nil && b.shortfall() > 0 && (b.wanted == 0 && b.mayRefillAhead() || b.wanted > 0 && b.checkRoom(b.wanted) == nil) {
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
