package disk

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	// stallLimit is how long a write may last before the node stops.
	stallLimit = 10 * time.Second
	// stallTick is the unit in which the watchdog measures writes.
	stallTick = 100 * time.Millisecond
)

// watchdog runs writes, and stops the node if one fails or stalls.
//
// Invariant: after the first fault it runs no further write, because the content of the
// files is then unknown.
type watchdog struct {
	path string
	opts Options
	stop chan struct{}

	mu sync.Mutex
	// ages holds, for each write in progress, how many ticks it has lasted. Ticks are
	// counted instead of reading a clock, so that a process that was paused does not
	// mistake the pause for a stalled disk.
	ages map[*int]struct{}
	// fault is the first failure.
	fault error
}

func newWatchdog(path string, opts Options) *watchdog {
	w := &watchdog{path: path, opts: opts, stop: make(chan struct{}), ages: make(map[*int]struct{})}
	go w.run()
	return w
}

func (w *watchdog) close() { close(w.stop) }

// Watch runs a write to the FSM's file under the watchdog. After a fault it does not run
// write at all.
func (d *Dir) Watch(write func()) {
	_ = d.watchdog.write(func() error { write(); return nil }) // OnFail has been told of any fault
}

// PendingWriteAge returns how long the oldest write in progress has lasted, in whole
// ticks, or 0 if there is none.
func (d *Dir) PendingWriteAge() time.Duration {
	w := d.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	oldest := 0
	for age := range w.ages {
		oldest = max(oldest, *age)
	}
	return time.Duration(oldest) * stallTick
}

// TestWrite shows that the disk works, with a synced write that changes nothing.
func (d *Dir) TestWrite() error { return d.update(func(*record) {}) }

// write runs a write, which must finish within stallLimit. After an earlier fault it
// returns that fault instead.
func (w *watchdog) write(write func() error) error {
	age := new(int)
	w.mu.Lock()
	fault := w.fault
	if fault == nil {
		w.ages[age] = struct{}{}
	}
	w.mu.Unlock()
	if fault != nil {
		return fault
	}

	var err error
	if device := w.opts.Device; device != nil {
		err = device.Write(write)
	} else {
		err = write()
	}
	w.mu.Lock()
	delete(w.ages, age)
	w.mu.Unlock()
	return w.check(err)
}

// sync is like write, and also reports the duration to OnSync. It is for the writes that
// commits wait for.
func (w *watchdog) sync(write func() error) error {
	defer func(start time.Time) { w.opts.OnSync(time.Since(start)) }(time.Now())
	return w.write(write)
}

// check stops the node if a write has returned an error.
func (w *watchdog) check(err error) error {
	if err == nil {
		return nil
	}
	return w.fail(fmt.Errorf("a write to %s failed: %w; free space on the disk or repair it, then restart the node", w.path, err))
}

// fail records a fault and returns it. Only the first is passed to OnFail.
func (w *watchdog) fail(err error) error {
	w.mu.Lock()
	first := w.fault == nil
	if first {
		w.fault = err
	}
	w.mu.Unlock()
	if first {
		w.opts.OnFail(err)
	}
	return err
}

// run ticks until the watchdog is closed, and reports a write that reaches stallLimit.
func (w *watchdog) run() {
	ticker := time.NewTicker(stallTick)
	defer ticker.Stop()
	for {
		select {
		case <-w.stop:
			return
		case <-ticker.C:
		}
		if w.tick() >= int(stallLimit/stallTick) {
			_ = w.fail(fmt.Errorf("a write to %s has stalled for %v; check the disk, then restart the node", w.path, stallLimit))
		}
	}
}

// tick ages every write in progress, and returns the greatest age.
func (w *watchdog) tick() (oldest int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for age := range w.ages {
		*age++
		oldest = max(oldest, *age)
	}
	return oldest
}

// exitOnFault ends the calling goroutine, which is one of Raft's, if err is not nil. The
// watchdog has already reported err, and the node is stopping. If Raft were given the
// error, it would either carry on or panic, and a panic would bury the message.
func exitOnFault(err error) {
	if err != nil {
		runtime.Goexit()
	}
}
