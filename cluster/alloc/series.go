package alloc

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
)

// Choice is what a request says of its series.
type Choice struct {
	// Made is whether the caller knows of series. One that does not would take their numbers for
	// unique ones, and is refused.
	Made  bool
	Scope string
	// Date is zero for the current period.
	Date ids.Date
}

// checkChoice refuses a choice that does not suit the sequence.
func (w *window) checkChoice(c Choice) error {
	switch def := w.fixed; {
	case c.Made && def.CheckChoice(c.Scope, c.Date) != nil:
		return w.named(def).CheckChoice(c.Scope, c.Date)
	case !c.Made && (def.Reset != ids.Never || def.Scoped):
		return ids.ErrInvalid.Errorf("sequence %q has series, whose numbers repeat from one scope or period to the next, "+
			"and the request does not choose one: use a client that knows series", w.name)
	}
	return nil
}

// choose returns the series that a checked choice names at cluster time now, which matters only if
// the sequence resets. w is the sequence's own window.
func (w *window) choose(c Choice, now time.Time) (id ids.Series, err error) {
	if id.Scope = c.Scope; w.periods != nil {
		id.Period, err = w.choosePeriod(c.Date, now)
	}
	if err == nil && w.formatter != nil {
		err = w.formatter.CheckSeries(id)
	}
	return id, err
}

// choose returns a sequence's own window, and the series that a choice names. As in
// confirmRefusals, only a confirmed leader refuses.
func (l *Leader) choose(ctx context.Context, name string, c Choice) (w *window, id ids.Series, err error) {
	if err := l.leadership.Confirm(ctx); err != nil {
		return nil, id, err
	}
	if w, err = l.window(name); err != nil {
		return nil, id, err
	}
	if err := w.checkChoice(c); err != nil {
		return nil, id, err
	}
	var now time.Time
	if w.periods != nil {
		if now, err = l.Now(ctx); err != nil {
			return nil, id, err
		}
	}
	id, err = w.choose(c, now)
	return w, id, err
}

const (
	// maxSeriesWindows is how many windows of series are kept. They take about 300 bytes each.
	maxSeriesWindows = 1 << 16
	// evictionSample is how many windows are looked at to find one to evict.
	evictionSample = 32
)

// errEvicted closes a window that has made room for another. No caller sees it.
var errEvicted = ids.ErrUnavailable.Errorf("the window of the series has been evicted")

// seriesWindows holds the windows of the series that are in use. A cluster may have millions of
// series, so windows are evicted. The values left in one are skipped, as in a failover.
//
// Invariant: a series has at most one window that is not closed. The next one starts at the mark,
// above all that the last one held, so an ordered series stays in order.
type seriesWindows struct {
	limit int

	mu      sync.RWMutex
	windows map[seriesKey]*window
	// evicted counts the evictions since the map was made.
	evicted int
}

// seriesKey names a sequence by its own window. So a request that has stalled across a deletion
// and a creation finds no series of the new sequence.
type seriesKey struct {
	sequence *window
	id       ids.Series
}

// find returns the window of a series, or nil. It may be closed.
func (s *seriesWindows) find(key seriesKey) *window {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.windows[key]
}

// each calls visit with the window of each series of a sequence.
func (s *seriesWindows) each(sequence *window, visit func(*window)) {
	if !sequence.fixed.HasSeries() {
		return
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for key, w := range s.windows {
		if key.sequence == sequence {
			visit(w)
		}
	}
}

// makeRoom evicts windows if the limit is reached, and reports whether another may be opened. It
// prefers those that are empty, since that skips no values. The caller holds s.mu.
//
// A sample may have only busy windows although most are idle, because eviction leaves the busy ones
// side by side. So the limit may be passed for a while, by up to as much again.
func (s *seriesWindows) makeRoom() bool {
	for _, onlyEmpty := range []bool{true, false} {
		looked := 0
		for key, w := range s.windows { // from a random place
			if len(s.windows) < s.limit || looked == evictionSample {
				break
			}
			if looked++; w.evict(onlyEmpty) {
				delete(s.windows, key)
				s.evicted++
			}
		}
	}
	// A Go map keeps growing while its keys are replaced, even if their number stays the same.
	if s.evicted >= s.limit {
		s.windows, s.evicted = maps.Collect(maps.All(s.windows)), 0
	}
	return len(s.windows) < 2*s.limit
}

// takeFromSeries is [window.take] for the window of a series, which it opens if need be.
func (l *Leader) takeFromSeries(key seriesKey, req Request) (Result, *waiter) {
	if w := l.series.find(key); w != nil {
		if result, wait, open := w.takeIfOpen(req); open {
			return result, wait
		}
	}
	// As in Leader.window, the mark is read under the lock, so that no raise, update or deletion
	// is missed. The request is offered under it too, before the window can be evicted.
	l.series.mu.Lock()
	defer l.series.mu.Unlock()
	if w := l.series.windows[key]; w != nil {
		if result, wait, open := w.takeIfOpen(req); open {
			return result, wait
		}
		// The FSM refused its last extension, perhaps for a limit that has since been raised.
		delete(l.series.windows, key)
	}
	if _, closed := key.sequence.definition(); closed != nil {
		return Result{Err: closed}, nil
	}
	s, mark, err := l.leadership.State().Mark(req.Sequence, key.id)
	if err != nil {
		return Result{Err: err}, nil
	}
	if !l.series.makeRoom() {
		return Result{Err: errBusy}, nil
	}
	key.id.Scope = strings.Clone(key.id.Scope) // it may be a slice of a large request
	w := key.sequence.forSeries(s.Definition, key.id, mark)
	l.series.windows[key] = w
	return w.take(req)
}

// forSeries returns an empty window at the mark of a series of w's sequence.
func (w *window) forSeries(def ids.Definition, id ids.Series, mark ids.Position) *window {
	t := &traits{host: w.host, kind: w.kind, mode: w.mode, fixed: w.fixed, series: id}
	return &window{traits: t, name: w.name, def: w.sharedTraits(def).fixed, next: mark, end: mark}
}

// evict closes the window and reports true, unless something waits for it, or it has values left
// and onlyEmpty is set.
func (w *window) evict(onlyEmpty bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.pending; p.isExtending() || p.hasWaiters() || onlyEmpty && p.whyClosed() == nil && w.next < w.end {
		return false
	}
	p := w.ensurePending()
	if p.closed = errEvicted; p.stopWaiting != nil {
		p.stopWaiting()
	}
	return true
}
