package client

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/ids"
)

// blocksPerRunway is the number of blocks in which a runway is handed out. At the
// end of each block a caller takes the buffer's lock, records the demand and starts
// a refill if one is due.
const blocksPerRunway = 8

// errNotBuffered tells a caller of [buffer.take] to ask the cluster itself, and then to call
// [buffer.follow]. A handle with a date gets it until the cluster has said when that period
// ends, and again after that end. So a past period loses no numbers to a runway, and a closed
// one is refused.
var errNotBuffered = errors.New("the period is not buffered")

// block is a run of the lowest IDs in a buffer, from which callers claim IDs
// without a lock.
type block struct {
	ids.Range
	// bare says that the values are IDs as they stand, and stay good at any time.
	bare bool
	// expires says that the values must not be handed out once period has ended.
	expires    bool
	period     period
	definition *definition
	_          [56]byte // keeps the contended counter on a cache line of its own
	// taken counts the IDs claimed. Next adds to it before comparing it with Count,
	// so it can exceed Count, but by at most one for each goroutine: a caller that
	// finds the block used up goes on to seal it. So it cannot overflow.
	taken atomic.Int64
	_     [56]byte
}

// claim claims one value and returns its number, unless the block is used up.
func (b *block) claim(key ids.ShardKey) (number int64, ok bool) {
	taken := b.taken.Add(1)
	if taken > b.Count {
		return 0, false
	}
	return b.definition.number(b.At(taken-1), key), true
}

// take claims len(out) IDs and writes them to out. If the block has too few left,
// it claims none and returns false.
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

// buffer holds the runway of a unique sequence: the IDs that the cluster has
// granted and no caller has taken yet. They leave it in rising order, because the
// open block is sealed before any ID above that block is handed out.
//
// It holds the values of ranges. Whoever takes them must apply the sequence's
// scrambling, shards or format.
//
// All its values belong to one period. They are dropped when that period ends by the
// client's clock, or when a refill brings another.
type buffer struct {
	// open is the block from which Next claims IDs, or nil.
	open     atomic.Pointer[block]
	sequence *Sequence

	mu sync.Mutex
	// queue holds the buffered IDs. Those claimed from the open block stay in it
	// until the block is sealed.
	queue rangeQueue
	// period is that of the values in the queue, if the sequence resets.
	period period
	demand demand
	// wanted is the total number of IDs that blocked callers are waiting for.
	wanted int64
	// refillEnd is the position just past the last refill, or 0 before the first of
	// the period.
	refillEnd ids.Position
	// floor is the lowest ID that may be handed out. [Sequence.DiscardBelow] raises
	// it.
	floor int64

	// limitsDoubted means that the sequence's max may have changed since it was
	// fetched. It changes only when a refill completes.
	limitsDoubted bool
	// ahead means that the cluster's current period, as of the last refill, had ended
	// by the client's clock.
	ahead bool
	// clockRefusal is set if it was so far ahead that the last refill failed.
	clockRefusal *clockRefusal

	// refilling is the refill in flight, or nil. There is at most one.
	refilling *future
	// cooldownUntil delays background refills after one was refused. A caller that
	// has run out of IDs starts a refill regardless.
	cooldownUntil time.Time
	// backwardsErr is an ErrBackwards from a refill that no caller has been given
	// yet. No refill starts until one has. Otherwise a cluster that caught up in
	// the meantime would refill the buffer, and nobody would hear of the error.
	backwardsErr error
}

// current returns the open block, or nil if there is none or its period has ended.
//
// It reads the clock each time. A timer would be cheaper, but it stands still while
// the machine is suspended, and does not notice a clock that is stepped.
func (b *buffer) current() *block {
	open := b.open.Load()
	if open != nil && open.expires && open.period.endedAt(b.sequence.client.config.Now()) {
		return nil
	}
	return open
}

// take fills out with the lowest buffered values, and returns their period.
func (b *buffer) take(ctx context.Context, out []int64) (period, error) {
	if open := b.current(); open != nil && open.take(out) {
		return open.period, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.tryTake(out) {
		if err := b.awaitTake(ctx, out); err != nil {
			return period{}, err
		}
	}
	return b.period, nil
}

// awaitTake waits for refills until it can fill out, the cluster refuses, or ctx ends.
// The caller holds mu, which is released while it waits.
func (b *buffer) awaitTake(ctx context.Context, out []int64) error {
	c, n := b.sequence.client, int64(len(out))
	ctx, cancel := withDefaultTimeout(ctx, c.config.Timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	// A refill that is already in flight was sent before this caller arrived, so
	// its refusal does not apply to this caller. See future.
	sentEarlier := b.refilling
	// Only a refill can show that the cluster has begun another period, with new room.
	fetched, mayHaveTurned := false, b.expires() && b.sequence.date == 0
	for {
		// Refills for a call that cannot be served would move the rest of the sequence
		// into this buffer. A call for one ID leaves it to the cluster to refuse.
		exhausted := b.checkRoom(n)
		switch {
		case b.backwardsErr != nil:
			backwardsErr := b.backwardsErr
			b.backwardsErr = nil
			return backwardsErr
		case ctx.Err() != nil:
			return gaveUp(ctx.Err(), c.router.cause.Load())
		case b.sequence.date != 0 && b.period.first == 0:
			return errNotBuffered
		case b.clockRefusal.stands(c.config.Now):
			return b.clockRefusal.err
		case exhausted != nil && n > 1 && fetched && mayHaveTurned:
			mayHaveTurned = false
		case exhausted != nil && n > 1 && fetched:
			return exhausted
		case exhausted != nil && n > 1:
			b.mu.Unlock()
			err := b.sequence.fetchLimits(ctx)
			b.mu.Lock()
			if b.tryTake(out) {
				return nil
			}
			if err != nil {
				return err
			}
			fetched = true
			continue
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

// tryTake fills out if enough IDs are buffered, and reports whether it did. When
// the open block cannot serve the call, it seals that block, takes from the queue
// and records the demand. If that succeeds, it opens the next block and starts a
// background refill if one is due. The caller holds mu.
func (b *buffer) tryTake(out []int64) bool {
	if open := b.current(); open != nil && open.take(out) {
		return true
	}
	config := &b.sequence.client.config
	wall, expires := config.Now(), b.expires()
	used := b.seal()
	if expires && b.period.endedAt(wall) {
		b.begin(period{})
	}
	b.queue.dropBelow(b.floor)
	enough := b.queue.count >= int64(len(out))
	if enough {
		b.queue.pop(out)
		used += int64(len(out))
	}
	if used > 0 {
		b.demand.record(wall, used, config.Runway)
	}
	if !enough {
		return false
	}

	if b.queue.count > 0 {
		d := b.sequence.definition.Load()
		b.open.Store(&block{
			Range:   b.queue.peek(max(b.runway()/blocksPerRunway, 1)),
			bare:    !expires && d.scrambler == nil && !d.NeedsFinishing(),
			expires: expires, period: b.period, definition: d,
		})
	}
	b.refillIfDue()
	return true
}

// follow takes note of a range that a caller got after errNotBuffered. Later IDs must lie above
// it, and the runway is filled if its period has not ended.
func (b *buffer) follow(d *definition, granted grant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.seal()
	b.floor = max(b.floor, min(granted.Last(), math.MaxInt64-1)+1)
	if b.period.first == 0 && !granted.period.endedAt(b.sequence.client.config.Now()) {
		b.begin(granted.period)
		b.refillEnd = d.PositionFrom(granted.Last()) + 1
		b.refillIfDue()
	}
}

// expires reports whether the values must be dropped when their period ends.
func (b *buffer) expires() bool { return b.period.first != 0 }

// begin drops the values of the buffer's period, and makes p its period. The caller
// holds mu.
func (b *buffer) begin(p period) {
	b.seal()
	b.queue, b.refillEnd, b.period = rangeQueue{}, 0, p
}

// seal closes the open block, removes the IDs claimed from it from the queue, and
// returns their number. The caller holds mu.
//
// A caller of Next may have loaded the block and not yet claimed its ID. Setting
// taken to Count, in the same atomic step that reads it, makes that claim fail, so
// the rest of the block can be handed out again without a duplicate.
func (b *buffer) seal() (used int64) {
	if open := b.open.Swap(nil); open != nil {
		used = min(open.taken.Swap(open.Count), open.Count)
		b.queue.drop(used)
	}
	return used
}

// raiseFloor makes sure that no ID below floor is handed out any more. The floor is
// applied when IDs are taken, so it also covers a refill that is in flight. In a
// sequence that resets, it lasts only until the next refill starts.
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

// rangeQueue is a queue of IDs in rising order, stored as ranges. count is the
// number of IDs in all of them.
type rangeQueue struct {
	ranges []ids.Range
	count  int64
}

// push appends r, which must lie above every ID in the queue. If r continues the
// last range, the two are joined.
func (q *rangeQueue) push(r ids.Range) {
	q.count += r.Count
	if n := len(q.ranges); n > 0 && r.First-q.ranges[n-1].Last() == r.Increment {
		q.ranges[n-1].Count += r.Count
		return
	}
	q.ranges = append(q.ranges, r)
}

// peek returns up to limit of the lowest IDs, all from the first range. The queue
// must not be empty.
func (q *rangeQueue) peek(limit int64) ids.Range {
	r := q.ranges[0]
	r.Count = min(r.Count, limit)
	return r
}

// drop removes the lowest n IDs, which must all lie in the first range.
func (q *rangeQueue) drop(n int64) {
	q.count -= n
	if head := &q.ranges[0]; n < head.Count {
		head.First, head.Count = head.At(n), head.Count-n
		return
	}
	q.ranges = slices.Delete(q.ranges, 0, 1)
}

// pop moves the lowest len(out) IDs to out. The queue must hold that many.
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
