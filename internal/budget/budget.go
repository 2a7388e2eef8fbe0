package budget

import (
	"cmp"
	"context"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/idraft/idraft/ids"
)

const (
	// MinBytes is the smallest budget that is of use.
	MinBytes = 8 << 20
	// maxDefaultBytes keeps an overloaded node under 400 MB, garbage included.
	maxDefaultBytes = 96 << 20

	// maxWait is how long a call may wait for room. It is longer than it takes to close a
	// slow connection, and shorter than a client gives an attempt.
	maxWait = 2 * time.Second
	// waiterBytes is about what a waiting call costs. Waiters may use an eighth of the budget.
	waiterBytes = 16 << 10
	// headroomFactor is how many calls of its own size a claim must leave room for.
	headroomFactor = 32
)

// ErrFull refuses a call for which the budget has no room. It matches [ids.ErrLimit].
var ErrFull = ids.ErrLimit.Errorf("the server has used its memory budget for calls in progress: try again later, or ask for fewer IDs at once")

// DefaultBytes returns the size of a budget that the operator has not set. It is at most a
// quarter of the Go runtime's memory limit, since garbage doubles the heap, and the state
// and the connections need the rest.
func DefaultBytes() int64 { return max(MinBytes, min(maxDefaultBytes, debug.SetMemoryLimit(-1)/4)) }

// Config configures a Budget.
type Config struct {
	// Bytes defaults to [DefaultBytes].
	Bytes int64
	// Connections is the number of places that each front has for known callers.
	Connections int
	// TokenNeeded says that a caller without a token can take no ID. Strangers are then
	// timed out. Otherwise an idle one may be the pooled connection of an application.
	TokenNeeded bool
	// Logger and Metrics may be nil.
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Budget is the memory and the connections that a process gives to its callers.
type Budget struct {
	limit  int64
	report *reporter
	lobby  *lobby
	// turn is the lock of takeTurn.
	turn chan struct{}

	// used counts work and held bytes, and held the latter alone.
	used, held atomic.Int64
	// queued mirrors len(waiters), so that a release takes no lock while nobody waits.
	queued atomic.Int64

	mu sync.Mutex
	// waiters is sorted by need, and then by arrival.
	waiters []*waiter

	// evicting serialises the closing of holders, and guards lastSweep and each Conn's mark.
	evicting  sync.Mutex
	lastSweep time.Time
}

// waiter is a call that waits for bytes, which it gets once need bytes are free.
type waiter struct {
	bytes, need int64
	granted     chan struct{}
}

// New returns a Budget of which nothing is used.
func New(cfg Config) *Budget {
	b := &Budget{limit: cmp.Or(cfg.Bytes, DefaultBytes()), turn: make(chan struct{}, 1)}
	b.report = newReporter(cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), cfg.Metrics, b)
	b.lobby = newLobby(b.limit, cfg)
	return b
}

// eighths returns n eighths of the budget.
func (b *Budget) eighths(n int64) int64 { return b.limit / 8 * n }

// headroom returns how much a claim of this size must leave free.
func (b *Budget) headroom(bytes int64) int64 {
	return min(b.limit/16+headroomFactor*bytes, b.eighths(3))
}

// take counts bytes as used if need bytes are free.
func (b *Budget) take(bytes, need int64) bool {
	for {
		used := b.used.Load()
		if used+need > b.limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+bytes) {
			return true
		}
	}
}

// reserve counts bytes as used once need bytes are free, or returns ErrFull.
func (b *Budget) reserve(ctx context.Context, bytes, need int64) error {
	if b.take(bytes, need) {
		return nil
	}
	w := &waiter{bytes: bytes, need: need, granted: make(chan struct{})}
	if b.enqueue(w) {
		b.wait(ctx, w)
		if !b.dequeue(w) {
			return nil
		}
	}
	b.report.refusedForMemory()
	return ErrFull
}

// enqueue adds w to the waiters, unless too many are ahead of it. Counting only those
// lets a small call wait although larger ones have filled the queue. The queue as a whole
// is bounded at twice that length.
func (b *Budget) enqueue(w *waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	ahead, _ := slices.BinarySearchFunc(b.waiters, w.need+1, func(other *waiter, need int64) int { return cmp.Compare(other.need, need) })
	if most := int(b.eighths(1) / waiterBytes); ahead >= most || len(b.waiters) >= 2*most {
		return false
	}
	b.waiters = slices.Insert(b.waiters, ahead, w)
	b.queued.Add(1)
	b.grant() // a release may have found nobody waiting
	return true
}

// wait returns when w is granted or has waited long enough. That is well before ctx's
// deadline, so that the call still has time to run, or its caller learns why it did not.
func (b *Budget) wait(ctx context.Context, w *waiter) {
	limit := maxWait
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)*3/4)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		b.sweep()
		select {
		case <-time.After(sweepInterval):
		case <-w.granted:
			return
		case <-ctx.Done():
			return
		}
	}
}

// dequeue removes w from the waiters, and reports false if it has been granted instead.
func (b *Budget) dequeue(w *waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.waiters, w)
	if i >= 0 {
		b.waiters = slices.Delete(b.waiters, i, i+1)
		b.queued.Add(-1)
	}
	return i >= 0
}

// release frees bytes, and passes them on to the waiters.
func (b *Budget) release(bytes int64) {
	b.used.Add(-bytes)
	if b.queued.Load() > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.grant()
	}
}

// grant serves the waiters for which there is room. The caller holds b.mu.
func (b *Budget) grant() {
	for len(b.waiters) > 0 && b.take(b.waiters[0].bytes, b.waiters[0].need) {
		close(b.waiters[0].granted)
		b.waiters = b.waiters[1:]
		b.queued.Add(-1)
	}
}
