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

// headroom returns how many values the window can hand out from a position on, without another
// record. The caller holds w.mu.
func (w *window) headroom(from ids.Position) ids.Position {
	return max(w.ceiling, w.end, from) - from
}

// awaitRecord asks for a record that lifts the ceiling to a position, unless one is awaited
// already. The caller holds w.mu.
func (w *window) awaitRecord(to ids.Position) {
	p := w.ensurePending()
	if p.stopWaiting != nil {
		return
	}
	record := w.archive.Lift(w.name, w.series.Period, to)
	timer := time.AfterFunc(ceilingWait, func() {
		w.update(func(p *pending) {
			if record.Err() == nil {
				p.overdue = true
			}
		})
	})
	p.stopWaiting = context.AfterFunc(record, func() {
		timer.Stop()
		w.update(func(p *pending) { p.stopWaiting, p.overdue = nil, false })
	})
}
