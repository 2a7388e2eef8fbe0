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
type window struct {
	// kind and mode never change, so they are read without the lock.
	kind ids.Kind
	mode ids.Mode
	// fixed is the definition as the window first saw it, for the attributes that never change.
	fixed *ids.Definition
	// series is zero in a sequence's own window.
	series ids.Series
	// periods is set only in the own window of a sequence that resets, and formatter only in that
	// of one with a format.
	periods   *periods
	formatter *ids.Formatter
	// scrambler is set only for a scrambled sequence, and generator only for a Snowflake
	// sequence.
	scrambler func() (*ids.Scrambler, error)
	generator *generator
	// reserve queues a command for the log without blocking. Once the command is
	// committed, the callback gets its result. If the Leadership ends first, the callback is
	// never called.
	reserve func(*fsm.Reserve, func(fsm.Result))
	archive ceilings
	// failNode stops the node after an invariant has been broken.
	failNode func(error)

	mu sync.Mutex
	// def is replaced and never changed, since the windows of a sequence share it.
	def       *ids.Definition
	next, end ids.Position
	// closed, once set, is the error that every request gets.
	closed error
	// waiters are served in order of arrival, so that small requests cannot starve a large
	// one.
	waiters []*waiter
	// extending is true while a Reserve is in flight. There is at most one.
	extending bool
	ceiling   ceiling
	demand    demand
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
func newWindow(s fsm.Sequence, reserve func(*fsm.Reserve, func(fsm.Result)), archive ceilings, failNode func(error)) *window {
	def := new(s.Definition)
	w := &window{kind: s.Kind, mode: s.Mode, fixed: def, reserve: reserve, archive: archive, failNode: failNode, def: def}
	if !s.HasSeries() {
		w.next, w.end = s.Mark, s.Mark
	}
	if s.TextFormat != "" {
		w.formatter = s.Formatter()
	}
	switch s.Kind {
	case ids.Scrambled:
		w.scrambler = sync.OnceValues(s.Scrambler)
	case ids.Snowflake:
		w.generator = &generator{lock: make(chan struct{}, 1)}
	default:
	}
	return w
}

// definition returns the sequence's definition, and an error if the window is closed.
func (w *window) definition() (ids.Definition, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return *w.def, w.closed
}

// current returns the sequence's definition, which the caller must not change.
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
	if w.closed != nil {
		return Result{}, nil, false
	}
	result, wait = w.offer(req)
	return result, wait, true
}

// offer is take for a caller that holds w.mu.
func (w *window) offer(req Request) (Result, *waiter) {
	defer w.extendIfLow()
	if len(w.waiters) == 0 {
		if result, ok := w.cut(req); ok {
			return result, nil
		}
	}
	wait := &waiter{request: req, result: make(chan Result, 1)}
	w.waiters = append(w.waiters, wait)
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
	if w.ceiling.overdue && count > w.headroom(w.next) {
		return Result{Err: fsm.ErrAtCeiling(w.def.Name)}, true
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
	if w.closed != nil {
		return 0, w.closed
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
	if err := w.def.CheckCount(count); err != nil {
		return 0, err
	}
	// The client has already received positions beyond from. Either this leader has been
	// replaced, or the cluster has lost history and would repeat IDs.
	if from < req.Seen {
		return 0, fsm.ErrBackwards(w.def.Name, from, req.Seen)
	}
	return ids.Position(count), w.def.CheckSeriesRoom(w.series, from, count)
}

// extendIfLow proposes a Reserve if a request is waiting, or if less than half of what was
// last reserved ahead is left. It asks for what the waiters need, plus the demand expected
// in the next few seconds. The window itself grows only later, in applyExtension. The
// caller holds w.mu.
func (w *window) extendIfLow() {
	if w.extending || w.closed != nil || len(w.waiters) == 0 && w.end-w.next >= w.demand.ahead/2 {
		return
	}
	w.ceiling.position = w.archive.Ceiling(w.def.Name, w.series.Period)
	needed := w.next
	for i, wait := range w.waiters {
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
	count := needed - w.end + w.demand.plan(time.Now(), *w.def, w.def.Capacity()-needed, w.headroom(needed))
	if count > 0 {
		w.extending = true
		w.reserve(&fsm.Reserve{Name: w.def.Name, Series: w.series, Count: count}, w.applyExtension)
	}
}

// applyExtension adds the positions of a committed Reserve to the window.
//
// Invariant: this is the only function that adds positions to a window, and it adds
// exactly [result.From, result.To), which the FSM reserved for this Leadership's own entry.
// Those must lie at or above end. If they do not, the mark has fallen and they may have
// been issued already, so the window closes and the node stops.
func (w *window) applyExtension(result fsm.Result) {
	w.update(func() {
		w.extending = false
		if result.Err != nil {
			w.closed = result.Err
			return
		}
		if result.From < w.end {
			w.closed = errMarkFell
			w.failNode(fmt.Errorf("the mark of %s has fallen from %d to %d, so the state file has lost a write; "+
				"check the disk, then restart the node, which rebuilds that file", w.def.SeriesName(w.series), w.end, result.From))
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
	w.update(func() { w.next, w.end = max(w.next, floor), max(w.end, floor) })
}

// redefine adopts a definition that has been committed. It ignores a definition whose max
// is below the end of the window: a later update in the same log entry has replaced it,
// and the window was created after the FSM had applied both.
func (w *window) redefine(def *ids.Definition) {
	w.update(func() {
		if def.Capacity() >= w.end {
			w.def = def
		}
	})
}

// close makes the window refuse all waiting and future requests with the given error.
func (w *window) close(why error) { w.update(func() { w.closed = why }) }

// update runs edit under the lock, and then answers waiters in order until one does not
// fit.
func (w *window) update(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
	for len(w.waiters) > 0 {
		if first := w.waiters[0]; !first.abandoned.Load() {
			result, ok := w.cut(first.request)
			if !ok {
				break
			}
			first.result <- result
		}
		w.waiters[0] = nil
		w.waiters = w.waiters[1:]
	}
	w.extendIfLow()
}
