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

// window is the values of one sequence that the leader has reserved and not yet
// handed out: the positions from next up to end. Both only rise.
type window struct {
	kind ids.Kind
	mode ids.Mode
	// scrambler and generator are set for the kind that needs each.
	scrambler func() (*ids.Scrambler, error)
	generator *generator
	// reserve proposes a command and later passes on its result.
	reserve func(*fsm.Reserve, func(fsm.Result))
	// onBroken stops the node.
	onBroken func(error)

	mu        sync.Mutex
	def       ids.Definition
	next, end ids.Position
	// closed is why the window serves no more.
	closed error
	// waiters are served in order, so a large request is not starved by small ones.
	waiters   []*waiter
	extending bool
	demand    demand
}

// waiter is a request that the window could not serve at once.
type waiter struct {
	request Request
	// result has room for the one value that is sent.
	result chan Result
	// gone is set by a caller that has stopped waiting.
	gone atomic.Bool
}

func newWindow(s fsm.Sequence, reserve func(*fsm.Reserve, func(fsm.Result)), onBroken func(error)) *window {
	w := &window{kind: s.Kind, mode: s.Mode, reserve: reserve, onBroken: onBroken, def: s.Definition, next: s.Mark, end: s.Mark}
	switch s.Kind {
	case ids.Scrambled:
		w.scrambler = sync.OnceValues(s.Scrambler)
	case ids.Snowflake:
		w.generator = &generator{turn: make(chan struct{}, 1)}
	default:
	}
	return w
}

// definition returns the sequence's definition, unless it has been deleted.
func (w *window) definition() (ids.Definition, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.def, w.closed
}

// position returns that of the next value to be handed out.
func (w *window) position() ids.Position {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.next
}

// take answers a request, or returns its place in the line.
func (w *window) take(req Request) (Result, *waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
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

// cut answers a request, unless the window is too short for it.
func (w *window) cut(req Request) (result Result, ok bool) {
	count, err := w.size(req, w.next)
	if err != nil {
		return Result{Err: err}, true
	}
	if count > w.end-w.next {
		return Result{}, false
	}
	from := w.next
	w.next += count
	w.demand.taken += count
	return Result{Range: w.def.Range(from, w.next), Seen: w.next}, true
}

// size returns how many values req gets if it is served at from, or why none.
func (w *window) size(req Request, from ids.Position) (ids.Position, error) {
	if w.closed != nil {
		return 0, w.closed
	}
	count := req.Count
	if count == 0 {
		count = w.def.RangeSize
	}
	if req.Refill && count > 0 {
		count = shortenRefill(w.def, count, w.def.Capacity()-from)
	}
	if err := w.def.CheckCount(count); err != nil {
		return 0, err
	}
	if from < req.Seen {
		return 0, fsm.ErrBackwards(w.def.Name, from, req.Seen)
	}
	return ids.Position(count), w.def.CheckRoom(from, count)
}

// extendIfLow reserves more before the window runs out: what the waiters need,
// and some time's demand beyond.
func (w *window) extendIfLow() {
	if w.extending || w.closed != nil || len(w.waiters) == 0 && w.end-w.next >= w.demand.ahead/2 {
		return
	}
	needed := w.next
	for i, wait := range w.waiters {
		// The first counts even if it has just gone: only an extension moves the line on.
		if count, err := w.size(wait.request, needed); err == nil && (i == 0 || !wait.gone.Load()) {
			needed += count
		}
	}
	needed = max(needed, w.end)
	count := needed - w.end + w.demand.plan(time.Now(), w.def, w.def.Capacity()-needed)
	if count > 0 {
		w.extending = true
		w.reserve(&fsm.Reserve{Name: w.def.Name, Count: count}, w.extended)
	}
}

func (w *window) extended(result fsm.Result) {
	w.change(func() {
		w.extending = false
		if result.Err != nil {
			w.closed = result.Err
			return
		}
		if result.From < w.end {
			w.closed = errMarkFell
			w.onBroken(fmt.Errorf("the mark of sequence %q has fallen from %d to %d, so the state file has lost a write; "+
				"check the disk, then restart the node, which rebuilds that file", w.def.Name, w.end, result.From))
			return
		}
		// A range must be contiguous, so a remainder that does not adjoin is dropped.
		if result.From != w.end {
			w.next = result.From
		}
		w.end = result.To
	})
}

// raise discards what lies below floor.
func (w *window) raise(floor ids.Position) {
	w.change(func() { w.next, w.end = max(w.next, floor), max(w.end, floor) })
}

// redefine passes over a definition that ends below the window. That one has been
// replaced within the same entry, and the window was opened after both.
func (w *window) redefine(def ids.Definition) {
	w.change(func() {
		if def.Capacity() >= w.end {
			w.def = def
		}
	})
}

func (w *window) close(why error) { w.change(func() { w.closed = why }) }

// change edits the window and then serves the waiters that it can.
func (w *window) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
	for len(w.waiters) > 0 {
		if first := w.waiters[0]; !first.gone.Load() {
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
