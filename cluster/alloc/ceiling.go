package alloc

import (
	"context"
	"time"

	"github.com/idraft/idraft/ids"
)

// ceilingWait is how long requests wait at a ceiling for the archive to lift it. After that they
// are refused at once, so that they hold up no request for another sequence in their batch.
const ceilingWait = time.Second

// ceilings is what a window needs of [archive.Keeper].
type ceilings interface {
	Ceiling(name string, period ids.Date) ids.Position
	Lift(name string, period ids.Date, to ids.Position) context.Context
}

// ceiling is what a window knows of its sequence's ceiling. It only spares callers a wait and the
// sequence its headroom: the FSM is what keeps the mark below the ceiling.
type ceiling struct {
	// position is the ceiling as of the last extension. Without an archive it is the highest.
	position ids.Position
	// stopWaiting is set while a request waits for a record to lift it, and overdue once that has
	// lasted for ceilingWait. The archive holds on to the window until the wait ends or is stopped.
	stopWaiting func() bool
	overdue     bool
}

// headroom returns how many values the window can hand out from a position on, without another
// record. The caller holds w.mu.
func (w *window) headroom(from ids.Position) ids.Position {
	return max(w.ceiling.position, w.end, from) - from
}

// awaitRecord asks for a record that lifts the ceiling to a position, unless one is awaited
// already. The caller holds w.mu.
func (w *window) awaitRecord(to ids.Position) {
	if w.ceiling.stopWaiting != nil {
		return
	}
	record := w.archive.Lift(w.def.Name, w.series.Period, to)
	timer := time.AfterFunc(ceilingWait, func() {
		w.update(func() {
			if record.Err() == nil {
				w.ceiling.overdue = true
			}
		})
	})
	w.ceiling.stopWaiting = context.AfterFunc(record, func() {
		timer.Stop()
		w.update(func() { w.ceiling.stopWaiting, w.ceiling.overdue = nil, false })
	})
}
