package archive

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/internal/turn"
)

// Config connects a Keeper to one leader. Every field is required.
type Config struct {
	Log Log
	// State is the FSM behind Log.
	State     *fsm.FSM
	OpenStore store.Opener
	// Origin and NewSpool are as in [Writer].
	Origin   func() Origin
	NewSpool func() (Spool, error)
	// Now is the leader's wall clock, and ClusterTime the time that leases go by.
	Now         func() time.Time
	ClusterTime func(context.Context) (time.Time, error)
	// MayWrite returns why the cluster must store no record, or nil.
	MayWrite func(context.Context) error
	// ProbeMembers has each other member open the store at url, find the named object there,
	// and probe the store.
	ProbeMembers func(url, name string) error
	// Halt halts the cluster.
	Halt   func(cause string)
	Logger *slog.Logger
}

// Health is what only the leader knows of the archive. Members of different releases exchange
// it as JSON.
type Health struct {
	// Problem is why no record is being stored, or empty.
	Problem string `json:"problem,omitempty"`
	// Tightest names the sequence that would reach its ceiling first, in Headroom. It is empty if
	// none is moving towards one.
	Tightest string        `json:"tightest,omitempty"`
	Headroom time.Duration `json:"headroom,omitempty"`
	// Held counts the gapless sequences that are held.
	Held int `json:"held,omitempty"`
}

// Keeper stores a leader's records: one each interval, and one at once when a caller waits for
// it or a sequence is short of headroom. It is idle while the cluster has no archive.
type Keeper struct {
	cfg Config
	// ctx ends with the leadership.
	ctx  context.Context
	wake chan struct{}
	// planner is nil while the cluster has no archive.
	planner atomic.Pointer[planner]
	// enabling allows one call to Enable at a time, and closing counts the calls to Disable.
	enabling turn.Lock
	closing  atomic.Int32

	mu     sync.Mutex
	health Health
	// next is the wait for a record that is not planned yet, or nil if nobody waits. planned
	// ends the waits for the one that is.
	next    *wait
	planned []context.CancelFunc
}

type wait struct {
	ctx context.Context
	end context.CancelFunc
}

// NewKeeper returns the Keeper for a leadership that ends with ctx.
func NewKeeper(ctx context.Context, cfg Config) *Keeper {
	return &Keeper{cfg: cfg, ctx: ctx, wake: make(chan struct{}, 1), enabling: turn.New()}
}

// Health returns the archive's health as of the last attempt to use it.
func (k *Keeper) Health() Health {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.health
}

// Observe takes in the results of every entry that the leader commits, in the order of the log.
func (k *Keeper) Observe(commands []fsm.Command, results []fsm.Result) {
	p := k.planner.Load()
	if p == nil {
		return
	}
	if a := k.cfg.Log.Archive(); a.On() && p.observe(a.ArchiveSettings, commands, results) {
		k.wakeUp()
	}
}

func (k *Keeper) wakeUp() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Ceiling returns the ceiling in force for a sequence, or the highest position if it has none.
// The period is zero unless the sequence resets.
func (k *Keeper) Ceiling(name string, period ids.Date) ids.Position {
	if a := k.cfg.Log.Archive(); a.On() {
		switch s, err := k.cfg.State.Sequence(name); {
		case err != nil:
		case s.HasSeries():
			p := k.cfg.State.Period(name, period)
			return a.PeriodCeiling(&s, &p)
		default:
			return a.Ceiling(&s)
		}
	}
	return math.MaxUint64
}

// Lift is nextRecord for a record that lifts the ceiling of a sequence, or of one of its
// periods, to a position.
func (k *Keeper) Lift(name string, period ids.Date, to ids.Position) context.Context {
	if p, a := k.planner.Load(), k.cfg.Log.Archive(); p != nil && a.On() {
		p.want(a.ArchiveSettings, name, period, to)
	}
	return k.nextRecord()
}

// nextRecord asks for a record at once. The context that it returns ends when one that was
// planned after the call is stored, or the cluster has no archive.
func (k *Keeper) nextRecord() context.Context {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.next == nil {
		k.next = new(wait)
		k.next.ctx, k.next.end = context.WithCancel(context.Background())
	}
	k.wakeUp()
	return k.next.ctx
}

// AwaitRecord returns once the archive, if there is one, holds all that was committed before
// the call. done says what that was, for the error.
func (k *Keeper) AwaitRecord(ctx context.Context, done string) error {
	if !k.cfg.Log.Archive().On() {
		return nil
	}
	select {
	case <-k.nextRecord().Done():
		return nil
	case <-k.ctx.Done():
		return ids.ErrUnavailable.Errorf("%s, but the leader changed before the archive had a record of that", done)
	case <-ctx.Done():
		return ids.ErrUnavailable.Errorf("%s, but the archive has no record of that yet: %s", done, cmp.Or(k.Health().Problem, "its store is slow to answer"))
	}
}

// beginPlan assigns those who wait for the next record to the plan that follows.
func (k *Keeper) beginPlan() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.next != nil {
		k.planned, k.next = append(k.planned, k.next.end), nil
	}
}

// endWaits releases those whom beginPlan has assigned.
func (k *Keeper) endWaits() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, end := range k.planned {
		end()
	}
	k.planned = nil
}

func (k *Keeper) isAwaited() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.next != nil || k.planned != nil
}

// Check looks at the archive, and halts the cluster if it finds a record that was never planned.
func (k *Keeper) Check(ctx context.Context) error {
	w, err := k.newWriter(k.cfg.Log.Archive().URL)
	if err == nil {
		_, err = w.Look(ctx)
	}
	k.haltIfUnplanned(err)
	return err
}

// Judge halts the cluster if a record that another member has seen was never planned. So a leader
// that is cut off from the archive learns of it too.
func (k *Keeper) Judge(ctx context.Context, seen Header) {
	w := Writer{Log: k.cfg.Log, URL: k.cfg.Log.Archive().URL, Origin: k.cfg.Origin}
	k.haltIfUnplanned(w.judge(ctx, seen))
}

func (k *Keeper) haltIfUnplanned(err error) {
	if unplanned, ok := errors.AsType[*UnplannedError](err); ok {
		k.cfg.Halt(unplanned.Error())
	}
}

func (k *Keeper) newWriter(url string) (*Writer, error) {
	s, err := k.cfg.OpenStore(url)
	return &Writer{Log: k.cfg.Log, Store: s, URL: url, Origin: k.cfg.Origin, NewNonce: rand.Text, NewSpool: k.cfg.NewSpool}, err
}

// Run keeps the archive until the leadership ends.
func (k *Keeper) Run() {
	for k.ctx.Err() == nil {
		// The waits are taken first, so that none for an archive that is enabled later is ended.
		k.beginPlan()
		if a := k.cfg.Log.Archive(); a.On() {
			k.keep(a)
			continue
		}
		k.endWaits()
		k.sleep(forever, k.wake)
	}
}

// sleep returns after d, or earlier if wake has a value or the leadership ends.
func (k *Keeper) sleep(d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-k.ctx.Done():
	}
}
