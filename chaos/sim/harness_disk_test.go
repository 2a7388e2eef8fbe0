package sim

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A write to a healthy disk takes about as long as on an SSD.
const (
	minSync = 200 * time.Microsecond
	maxSync = time.Millisecond
)

var errPowerCut = errors.New("the power is cut")

// disk decides when, and whether, the writes of a node reach its data directory.
type disk struct {
	mu     sync.Mutex
	random *rand.Rand
	// delay is added to every write.
	delay   time.Duration
	freezes int
	// thawed is closed while freezes is 0.
	thawed chan struct{}
}

func newDisk(random *rand.Rand) *disk {
	d := &disk{random: random, thawed: make(chan struct{})}
	close(d.thawed)
	return d
}

func (d *disk) freeze() (thaw func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.freezes++; d.freezes == 1 {
		d.thawed = make(chan struct{})
	}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.freezes--; d.freezes == 0 {
			close(d.thawed)
		}
	}
}

func (d *disk) slowDown(by time.Duration) (undo func()) {
	add := func(delay time.Duration) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.delay += delay
	}
	add(by)
	return func() { add(-by) }
}

// mount is one process's use of a disk. Once its power is cut, that process can write
// nothing more, while the next process gets a new mount.
type mount struct {
	*disk
	powerCut chan struct{}
	cutPower func()
	// losesNext is set by loseNextWrite.
	losesNext atomic.Bool
}

func (d *disk) mount() *mount {
	cut := make(chan struct{})
	return &mount{disk: d, powerCut: cut, cutPower: sync.OnceFunc(func() { close(cut) })}
}

// loseNextWrite makes the next write last until the power is cut, and never reach the disk. Other
// writes pass it, as those of the FSM pass a sync of the log, since they only go to memory.
func (m *mount) loseNextWrite() { m.losesNext.Store(true) }

func (*mount) Simulated() bool { return true }

// Write calls write only after the time that a sync would take, so the data directory
// never holds unsynced data. If the power is cut meanwhile, Write fails, but in half
// the cases the data has reached the disk all the same.
func (m *mount) Write(write func() error) error {
	select {
	case <-m.powerCut:
		return errPowerCut
	default:
	}
	if m.losesNext.Swap(false) {
		<-m.powerCut
		return errPowerCut
	}
	m.mu.Lock()
	thawed, takes, survives := m.thawed, m.delay+between(m.random, minSync, maxSync), m.random.IntN(2) == 0
	m.mu.Unlock()
	select {
	case <-thawed:
		select {
		case <-time.After(takes):
			return write()
		case <-m.powerCut:
		}
	case <-m.powerCut:
	}
	if survives {
		_ = write()
	}
	return errPowerCut
}

func between(random *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(random.Int64N(int64(high-low)))
}
