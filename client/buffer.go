package client

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/ids"
)

// blocksPerRunway is how often, while a runway is used up, a caller leaves the
// fast path to measure demand and start a refill.
const blocksPerRunway = 8

// block is the head of the stock, laid open to callers who take no lock.
type block struct {
	ids.Range
	// scrambler is the sequence's, so that Next reads no further cache line.
	scrambler *ids.Scrambler
	_         [32]byte // keeps the contended counter on a cache line of its own
	// taken passes Count by at most one for each goroutine, since whoever finds
	// the block spent goes on to retire it. So it cannot overflow.
	taken atomic.Int64
	_     [56]byte
}

// take claims len(out) IDs, or none.
func (b *block) take(out []int64) bool {
	for n := int64(len(out)); ; {
		taken := b.taken.Load()
		if taken+n > b.Count {
			return false
		}
		if b.taken.CompareAndSwap(taken, taken+n) {
			writeIDs(out, ids.Range{First: b.At(taken), Count: n, Increment: b.Increment})
			return true
		}
	}
}

// buffer holds the runway of a unique sequence. IDs leave it in rising order: a
// block is sealed before any ID above it is handed out. For a scrambled
// sequence it holds counter values, which whoever takes them must scramble.
type buffer struct {
	open     atomic.Pointer[block]
	sequence *Sequence

	mu sync.Mutex
	// stock includes the whole of the open block.
	queue  rangeQueue
	demand demand
	// awaited is how many IDs blocked callers want.
	wanted int64
	// reached is the end of the last refill; 0 before the first.
	refillEnd ids.Position
	// floor is the lowest ID that may be handed out.
	floor int64

	refilling *future
	// restUntil holds back background refills after a refusal.
	cooldownUntil time.Time
	// alarm is an ErrBackwards that no caller has seen yet. Refills stop until
	// one has, so that a cluster that catches up cannot hide it.
	backwardsErr error
}

// take fills out, waiting for refills if the stock is short.
func (b *buffer) take(ctx context.Context, out []int64) error {
	c, n := b.sequence.client, int64(len(out))
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tryTake(out) {
		return nil
	}

	ctx, cancel := withDefaultTimeout(ctx, c.config.Timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	for sentEarlier := b.refilling; ; {
		switch {
		case b.backwardsErr != nil:
			backwardsErr := b.backwardsErr
			b.backwardsErr = nil
			return backwardsErr
		case ctx.Err() != nil:
			return gaveUp(ctx.Err(), c.router.cause.Load())
		}
		b.wanted += n
		if b.refilling == nil {
			b.startRefill(deadline)
		}
		f := b.refilling
		b.mu.Unlock()
		err := c.await(ctx, f)
		b.mu.Lock()
		b.wanted -= n

		switch {
		case b.tryTake(out):
			return nil
		case err != nil:
			return err
		case f != sentEarlier && f.refusal != nil && b.backwardsErr == nil:
			return f.refusal
		}
	}
}

// serve fills out if the stock suffices. The caller holds mu.
func (b *buffer) tryTake(out []int64) bool {
	if open := b.open.Load(); open != nil && open.take(out) {
		return true
	}
	used := b.seal()
	b.queue.dropBelow(b.floor)
	enough := b.queue.count >= int64(len(out))
	if enough {
		b.queue.pop(out)
		used += int64(len(out))
	}
	now, config := time.Now(), &b.sequence.client.config
	if used > 0 {
		b.demand.record(config.Now(), used, config.Runway)
	}
	if !enough {
		return false
	}

	if b.queue.count > 0 {
		b.open.Store(&block{Range: b.queue.peek(max(b.runway()/blocksPerRunway, 1)), scrambler: b.sequence.scrambler})
	}
	if b.refilling == nil && b.backwardsErr == nil && !now.Before(b.cooldownUntil) && b.shortfall() > 0 {
		b.startRefill(now.Add(config.Timeout))
	}
	return true
}

// seal closes the open block and returns how much of it was used. The caller holds mu.
func (b *buffer) seal() (used int64) {
	if open := b.open.Swap(nil); open != nil {
		used = min(open.taken.Swap(open.Count), open.Count)
		b.queue.drop(used)
	}
	return used
}

// raise hands out nothing below floor any more, not even from a refill in flight.
func (b *buffer) raiseFloor(floor int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.seal()
	b.floor = max(b.floor, floor)
}

// discard drops every ID. No refill may be running.
func (b *buffer) discard() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open.Store(nil)
	b.queue = rangeQueue{}
}

// stock is a queue of rising ranges.
type rangeQueue struct {
	ranges []ids.Range
	count  int64
}

// push appends r, which lies above every ID held.
func (q *rangeQueue) push(r ids.Range) {
	q.count += r.Count
	if n := len(q.ranges); n > 0 && r.First-q.ranges[n-1].Last() == r.Increment {
		q.ranges[n-1].Count += r.Count
		return
	}
	q.ranges = append(q.ranges, r)
}

// peek returns the lowest IDs: up to limit, from one range. The stock must not be empty.
func (q *rangeQueue) peek(limit int64) ids.Range {
	r := q.ranges[0]
	r.Count = min(r.Count, limit)
	return r
}

// drop removes the lowest n IDs, which must lie in one range.
func (q *rangeQueue) drop(n int64) {
	q.count -= n
	if head := &q.ranges[0]; n < head.Count {
		head.First, head.Count = head.At(n), head.Count-n
		return
	}
	q.ranges = slices.Delete(q.ranges, 0, 1)
}

// pop moves the lowest len(out) IDs, which must be held, to out.
func (q *rangeQueue) pop(out []int64) {
	for len(out) > 0 {
		r := q.peek(int64(len(out)))
		writeIDs(out[:r.Count], r)
		q.drop(r.Count)
		out = out[r.Count:]
	}
}

// dropBelow drops the IDs that are lower than floor.
func (q *rangeQueue) dropBelow(floor int64) {
	for q.count > 0 && q.ranges[0].First < floor {
		head := q.ranges[0]
		q.drop(min(head.Count, (floor-head.First-1)/head.Increment+1))
	}
}
