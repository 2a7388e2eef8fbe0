package disk

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	stallLimit = 10 * time.Second
	stallTick  = 100 * time.Millisecond
)

// guard watches writes. After one has failed or stalled, nothing is known of
// the file's content, so it lets no other through.
type guard struct {
	path string
	opts Options
	stop chan struct{}

	mu sync.Mutex
	// ages holds, for each write in progress, the ticks that it has lasted.
	// Counting ticks keeps a paused process from blaming its disk.
	ages  map[*int]struct{}
	fault error
}

func newGuard(path string, opts Options) *guard {
	g := &guard{path: path, opts: opts, stop: make(chan struct{}), ages: make(map[*int]struct{})}
	go g.watch()
	return g
}

func (g *guard) close() { close(g.stop) }

// Watch runs a write to the state file, and stops the node if it stalls. After a
// fault it runs nothing.
func (d *Dir) Watch(write func()) {
	_ = d.guard.write(func() error { write(); return nil }) // a fault has been reported
}

// Stall returns for how long the oldest write in progress has lasted, in whole ticks.
func (d *Dir) Stall() time.Duration {
	g := d.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	oldest := 0
	for age := range g.ages {
		oldest = max(oldest, *age)
	}
	return time.Duration(oldest) * stallTick
}

// TestWrite makes a synced write that changes nothing.
func (d *Dir) TestWrite() error { return d.update(func(*record) {}) }

// write runs a write that should not take long.
func (g *guard) write(write func() error) error {
	age := new(int)
	g.mu.Lock()
	fault := g.fault
	if fault == nil {
		g.ages[age] = struct{}{}
	}
	g.mu.Unlock()
	if fault != nil {
		return fault
	}

	var err error
	if device := g.opts.Device; device != nil {
		err = device.Write(write)
	} else {
		err = write()
	}
	g.mu.Lock()
	delete(g.ages, age)
	g.mu.Unlock()
	return g.check(err)
}

// sync is write for those on which commits wait.
func (g *guard) sync(write func() error) error {
	defer func(start time.Time) { g.opts.OnSync(time.Since(start)) }(time.Now())
	return g.write(write)
}

// check stops the node if a write has returned an error.
func (g *guard) check(err error) error {
	if err == nil {
		return nil
	}
	return g.fail(fmt.Errorf("a write to %s failed: %w; free space on the disk or repair it, then restart the node", g.path, err))
}

func (g *guard) fail(err error) error {
	g.mu.Lock()
	first := g.fault == nil
	if first {
		g.fault = err
	}
	g.mu.Unlock()
	if first {
		g.opts.OnFail(err)
	}
	return err
}

func (g *guard) watch() {
	ticker := time.NewTicker(stallTick)
	defer ticker.Stop()
	for {
		select {
		case <-g.stop:
			return
		case <-ticker.C:
		}
		if g.tick() >= int(stallLimit/stallTick) {
			_ = g.fail(fmt.Errorf("a write to %s has stalled for %v; check the disk, then restart the node", g.path, stallLimit))
		}
	}
}

func (g *guard) tick() (oldest int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for age := range g.ages {
		*age++
		oldest = max(oldest, *age)
	}
	return oldest
}

// halt ends the calling goroutine, one of Raft's, if err is a fault that has
// been reported. Given the error, Raft would either carry on or panic and bury
// the message.
func halt(err error) {
	if err != nil {
		runtime.Goexit()
	}
}
