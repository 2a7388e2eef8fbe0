package alloc

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

var errMarkFell = ids.ErrUnavailable.Errorf("the leader cannot trust its disk, and is stopping")

// window holds the positions of one sequence or series that this leader has reserved and not yet
// handed out: from next up to, but not including, end.
//
//	0               next           end
//	|-- used up ----|-- window ----|-- not reserved by this leader -->
//
// Two invariants keep an ID from being issued twice:
//
//  1. Every position in the window was returned by the FSM for a Reserve that this Leadership
//     committed. The FSM returns a position only once, so no other window, on any node or
//     in any Leadership, contains it. See newWindow and applyExtension.
//  2. next only rises, and it moves past a range before the range is returned. So this
//     window hands out each position at most once. See cut.
//
// A window is never stored or passed on. When the Leadership ends (cluster/leadership.go), the
// positions left in it are skipped for good: the next leader starts at the sequence's
// mark, which is at or above end and never falls (fsm/mark.go).
//
// Sequences that reserve nothing themselves (gapless, Snowflake, UUID, and those with series) have
// a window too. It stays empty, and only caches what the leader needs to know of the sequence.
//
// A leader may have a million windows. So all that can be shared is in traits, and all that is
// seldom needed in pending.
type window struct {
	*traits
	// name is that of the sequence.
	name string

	mu sync.Mutex
	// def is replaced and never changed, since windows share it. Like fixed, it has no name.
	def       *ids.Definition
	next, end ids.Position
	// ceiling is the ceiling as of the last extension. Without an archive it is the highest. It only
	// spares callers a wait and the sequence its headroom: the FSM keeps the mark below the ceiling.
	ceiling ids.Position
	demand  demand
	// pending is nil while the window is open and nothing is under way.
	pending *pending
}

// pending is what a window waits for, or why it will serve no more.
type pending struct {
	// closed, once set, is the error that every request gets.
	closed error
	// waiters are served in order of arrival, so that small requests cannot starve a large
	// one.
	waiters []*waiter
	// stopWaiting is set while a request waits for a record to lift the ceiling, and overdue once that
	// has lasted for ceilingWait. The archive holds on to the window until the wait ends or is stopped.
	stopWaiting func() bool
	overdue     bool
	// extending is true while a Reserve is in flight. There is at most one.
	extending bool
}

// These may be called on nil.

func (p *pending) isExtending() bool { return p != nil && p.extending }
func (p *pending) isOverdue() bool   { return p != nil && p.overdue }
func (p *pending) hasWaiters() bool  { return p != nil && len(p.waiters) > 0 }

func (p *pending) whyClosed() error {
	if p == nil {
		return nil
	}
	return p.closed
}

// ensurePending returns w.pending, which it makes if need be. The caller holds w.mu.
func (w *window) ensurePending() *pending {
	if w.pending == nil {
		w.pending = new(pending)
	}
	return w.pending
}

// dropIdlePending undoes ensurePending if there is nothing to remember. The caller holds w.mu.
func (w *window) dropIdlePending() {
	if p := w.pending; p != nil && p.closed == nil && len(p.waiters) == 0 && p.stopWaiting == nil && !p.overdue && !p.extending {
		w.pending = nil
	}
}

// waiter is a request that waits for the window to be extended.
type waiter struct {
	request Request
	// result is buffered, so that sending the one answer never blocks.
	result chan Result
	// abandoned is set when the caller stops waiting. The waiter is then skipped.
	abandoned atomic.Bool
}

// newWindow returns an empty window at the sequence's mark. The positions below the mark
// may have been issued by an earlier leader, so none of them is ever served.
func newWindow(s *fsm.Sequence, h *host) (*window, error) {
	t, err := h.traitsOf(s)
	if err != nil {
		return nil, err
	}
	w := &window{traits: t, name: s.Name, def: t.fixed}
	if !s.HasSeries() {
		w.next, w.end = s.Mark, s.Mark
	}
	return w, nil
}

// definition returns the sequence's definition without its description, and an error if the
// window is closed.
func (w *window) definition() (ids.Definition, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.named(w.def), w.pending.whyClosed()
}

// current returns the shared definition, which the caller must not change.
func (w *window) current() *ids.Definition {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.def
}

// position returns the position of the next value to be handed out.
func (w *window) position() ids.Position {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.next
}

// take answers a request at once if it fits the window and no other request is waiting.
// Otherwise it returns a waiter, whose channel will deliver the answer.
func (w *window) take(req Request) (Result, *waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.offer(req)
}

// takeIfOpen is take, unless the window is closed.
func (w *window) takeIfOpen(req Request) (result Result, wait *waiter, open bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending.whyClosed() != nil {
		return Result{}, nil, false
	}
	result, wait = w.offer(req)
	return result, wait, true
}

// offer is take for a caller that holds w.mu.
func (w *window) offer(req Request) (Result, *waiter) {
	defer w.extendIfLow()
	if !w.pending.hasWaiters() {
		if result, ok := w.cut(req); ok {
			return result, nil
		}
	}
	wait := &waiter{request: req, result: make(chan Result, 1)}
	p := w.ensurePending()
	p.waiters = append(p.waiters, wait)
	return Result{}, wait
}

// cut answers a request with a range from the front of the window, or with a refusal. It
// reports false, and changes nothing, if the window holds too few values. The caller holds
// w.mu.
//
// Invariant: a range lies within [next, end), and next moves past it under the same lock.
// No later range can overlap it.
func (w *window) cut(req Request) (result Result, ok bool) {
	count, err := w.countFor(req, w.next)
	if err != nil {
		return Result{Err: err}, true
	}
	if w.pending.isOverdue() && count > w.headroom(w.next) {
		return Result{Err: fsm.ErrAtCeiling(w.name)}, true
	}
	if count > w.end-w.next {
		return Result{}, false
	}
	from := w.next
	w.next += count
	w.demand.taken += count
	return Result{Range: w.def.Range(from, w.next), Seen: w.next}, true
}

// countFor returns how many values req would get if its range began at from, or the reason
// to refuse it. The caller holds w.mu.
func (w *window) countFor(req Request, from ids.Position) (ids.Position, error) {
	if closed := w.pending.whyClosed(); closed != nil {
		return 0, closed
	}
	count, left := req.Count, w.def.Capacity()-from
	switch {
	case count == 0 && req.Refill:
		count = leastBuffer(*w.def, left)
	case count == 0:
		// The last range is short. With nothing left, CheckRoom refuses a count of 1.
		count = max(1, int64(min(ids.Position(w.def.RangeSize), left)))
	}
	if req.Refill && count > 0 {
		count = shortenRefill(*w.def, count, left)
		// One client's buffer must not take the last of the headroom from all the others.
		if headroom := w.headroom(from); ids.Position(count) > headroom && headroom > 0 {
			count = int64(headroom+1) / 2
		}
	}
	if w.def.CheckCount(count) != nil {
		return 0, w.named(w.def).CheckCount(count)
	}
	// The client has already received positions beyond from. Either this leader has been
	// replaced, or the cluster has lost history and would repeat IDs.
	if from < req.Seen {
		return 0, fsm.ErrBackwards(w.name, from, req.Seen)
	}
	if w.def.CheckSeriesRoom(w.series, from, count) != nil {
		return 0, w.named(w.def).CheckSeriesRoom(w.series, from, count)
	}
	return ids.Position(count), nil
}

// extendIfLow proposes a Reserve if a request is waiting, or if less than half of what was
// last reserved ahead is left. It asks for what the waiters need, plus the demand expected
// in the next few seconds. The window itself grows only later, in applyExtension. The
// caller holds w.mu.
func (w *window) extendIfLow() {
	if p := w.pending; p.isExtending() || p.whyClosed() != nil || !p.hasWaiters() && w.end-w.next >= w.demand.ahead/2 {
		return
	}
	p := w.ensurePending()
	defer w.dropIdlePending()
	w.ceiling = w.archive.Ceiling(w.name, w.series.Period)
	needed := w.next
	for i, wait := range p.waiters {
		// Abandoned waiters need no values, but the first waiter always counts. It may
		// have been abandoned just after it was found not to fit, and without an extension
		// nothing would wake the waiters behind it.
		count, err := w.countFor(wait.request, needed)
		if err != nil || i > 0 && wait.abandoned.Load() {
			continue
		}
		// Nothing is reserved for a request that cannot be served, since the next failover would
		// skip it all.
		if count > w.headroom(needed) {
			w.awaitRecord(needed + count)
			break
		}
		needed += count
	}
	needed = max(needed, w.end)
	count := needed - w.end + w.demand.plan(time.Since(w.began), *w.def, w.def.Capacity()-needed, w.headroom(needed))
	if count > 0 {
		p.extending = true
		w.reserve(&fsm.Reserve{Name: w.name, Series: w.series, Count: count}, w.applyExtension)
	}
}

// applyExtension adds the positions of a committed Reserve to the window.
//
// Invariant: this is the only function that adds positions to a window, and it adds
// exactly [result.From, result.To), which the FSM reserved for this Leadership's own entry.
// Those must lie at or above end. If they do not, the mark has fallen and they may have
// been issued already, so the window closes and the node stops.
func (w *window) applyExtension(result fsm.Result) {
	w.update(func(p *pending) {
		p.extending = false
		if result.Err != nil {
			p.closed = result.Err
			return
		}
		if result.From < w.end {
			p.closed = errMarkFell
			w.failNode(fmt.Errorf("the mark of %s has fallen from %d to %d, so the state file has lost a write; "+
				"check the disk, then restart the node, which rebuilds that file", w.named(w.def).SeriesName(w.series), w.end, result.From))
			return
		}
		// If the mark has moved since the last extension, the positions between end and
		// result.From are not this window's. A range must be contiguous, so the rest of
		// the old window is discarded.
		if result.From != w.end {
			w.next = result.From
		}
		w.end = result.To
	})
}

// raise discards the positions below floor, after a raise or an import has been committed.
// If floor is beyond end, the window is left empty at floor.
func (w *window) raise(floor ids.Position) {
	w.update(func(*pending) { w.next, w.end = max(w.next, floor), max(w.end, floor) })
}

// redefine adopts a shared definition that has been committed. It ignores a definition whose max
// is below the end of the window: a later update in the same log entry has replaced it,
// and the window was created after the FSM had applied both.
func (w *window) redefine(def *ids.Definition) {
	w.update(func(*pending) {
		if def.Capacity() >= w.end {
			w.def = def
		}
	})
}

// close makes the window refuse all waiting and future requests with the given error.
func (w *window) close(why error) { w.update(func(p *pending) { p.closed = why }) }

// update runs edit under the lock, and then answers waiters in order until one does not
// fit.
func (w *window) update(edit func(*pending)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.ensurePending()
	defer w.dropIdlePending()
	edit(p)
	for len(p.waiters) > 0 {
		if first := p.waiters[0]; !first.abandoned.Load() {
			result, ok := w.cut(first.request)
			if !ok {
				break
			}
			first.result <- result
		}
		p.waiters[0] = nil
		p.waiters = p.waiters[1:]
	}
	w.extendIfLow()
}
