package fsm

import (
	"encoding/binary"
	"iter"
	"time"

	"github.com/idraft/idraft/ids"
)

// worker is one worker number of a Snowflake sequence. No tick below mark is
// ever leased again, and a lease lies at or above it.
type worker struct {
	number ids.Worker
	mark   ids.Tick
	// lease has an empty id if there is none. A lease that has run out stays here until
	// an Acquire replaces it. Until then nobody else has used the worker, so the holder
	// may still renew it.
	lease   lease
	ceiling ceiling[ids.Tick]
	// releasedBy owned the lease that was released last, if there is none now. The worker counts
	// against that share until time reaches mark, which the holder has chosen.
	releasedBy Owner
}

type lease struct {
	// id, request and holder are those of the [Acquire].
	id, request, holder string
	// The holder may use the ticks from from up to but not including until.
	from, until ids.Tick
	// length is how far ahead of cluster time the last grant or renewal reached.
	length time.Duration
}

func (w *worker) fields(c *codec) {
	number(c, &w.number)
	number(c, &w.mark)
	text(c, &w.lease.id)
	text(c, &w.lease.request)
	text(c, &w.lease.holder)
	number(c, &w.lease.from)
	number(c, &w.lease.until)
	number(c, &w.lease.length)
}

func (w *worker) optionalFields(c *codec) {
	optional(c, ceilingField, &w.ceiling, ceilingFields)
	optional(c, SharesFeature, &w.releasedBy, ownerFields)
}

// firstUnused returns the first tick that nobody can have used.
func (w *worker) firstUnused() ids.Tick { return max(w.mark, w.lease.until) }

func workerKey(name string, w ids.Worker) []byte {
	return binary.BigEndian.AppendUint64(keyPrefix(tableWorker, name), uint64(w))
}

// workers yields, in order, the workers from first on that have ever been leased.
func (t *txn) workers(name string, first ids.Worker) iter.Seq[worker] {
	return func(yield func(worker) bool) {
		for key, stored := range t.scan(keyPrefix(tableWorker, name), workerKey(name, first)) {
			var w worker
			if !t.decodeRecord(key, stored, &w) || !yield(w) {
				return
			}
		}
	}
}

// LeaseStatus is a lease as operators see it.
type LeaseStatus struct {
	Worker      ids.Worker
	Holder      string
	From, Until time.Time
	// Token names the lease's owner. It is empty if there is none, or the token has been revoked.
	Token string
}

// Leases returns up to limit leases of a Snowflake sequence that last past now.
func (f *FSM) Leases(s Sequence, now time.Time, limit int) (leases []LeaseStatus, err error) {
	layout := s.Snowflake.Layout
	err = f.view(func(t *txn) {
		names := make(map[Owner]string)
		for w := range t.workers(s.Name, 0) {
			if until := layout.Time(w.lease.until); w.lease.id != "" && until.After(now) && len(leases) < limit {
				name, known := names[w.owner()]
				if !known {
					token, _ := t.tokenOf(w.owner())
					name, names[w.owner()] = token.Name, token.Name
				}
				leases = append(leases, LeaseStatus{Worker: w.number, Holder: w.lease.holder, From: layout.Time(w.lease.from), Until: until, Token: name})
			}
		}
	})
	return leases, err
}

// WorkerStatus is a worker as the planner of ceilings sees it.
type WorkerStatus struct {
	Number ids.Worker
	// FirstUnused is the first tick that nobody can have used. Leased is whether a lease ends
	// there, which may have run out.
	FirstUnused ids.Tick
	Leased      bool
	// Ceiling is the one in force, if the cluster has an archive.
	Ceiling ids.Tick
}

// Workers returns, in order, those workers of a Snowflake sequence that may be leased, and
// that have ever been leased or covered.
func (f *FSM) Workers(s Sequence) (workers []WorkerStatus, err error) {
	err = f.view(func(t *txn) {
		for w := range t.workers(s.Name, s.Snowflake.FirstWorker) {
			if w.number > s.Snowflake.LastWorker {
				return
			}
			workers = append(workers, WorkerStatus{Number: w.number, FirstUnused: w.firstUnused(), Leased: w.lease.id != "", Ceiling: w.ceiling.inForce(t.meta.Archive)})
		}
	})
	return workers, err
}

const (
	// A new lease lasts firstLease, or firstLeaseTicks if that is longer. It is short so
	// that a client in a crash loop does not hold all the workers.
	firstLease      = 10 * time.Second
	firstLeaseTicks = 4
	// shortWait is the longest that a caller is expected to wait: for a released worker
	// to become free, or for its clock to reach its lease.
	shortWait = 2 * time.Second
)

// snowflake returns the Snowflake sequence of that name, if its layout can be used now.
func (t *txn) snowflake(name string, now Millis) (Sequence, error) {
	s, err := t.sequence(name)
	if err != nil {
		return s, err
	}
	if s.Kind != ids.Snowflake {
		return s, ids.ErrInvalid.Errorf("sequence %q is a %v sequence, and only Snowflake sequences have leases", name, s.Kind)
	}
	return s, s.Snowflake.Layout.CheckTime(now.Time())
}

// extend makes w's lease last for length from now, up to its ceiling, unless it lasts
// longer already.
func (t *txn) extend(s Sequence, w worker, now Millis, length time.Duration) Result {
	layout := s.Snowflake.Layout
	w.lease.length = min(length, s.Snowflake.Horizon)
	w.lease.until = max(w.lease.until, min(layout.TickAt(now.Time().Add(w.lease.length)), t.meta.Archive.leaseLimit(layout, &w)))
	t.put(workerKey(s.Name, w.number), &w)
	return Result{Sequence: s, Lease: ids.Lease{ID: w.lease.id, Worker: w.number, From: w.lease.from, Until: w.lease.until, Now: now.Time()}}
}

// Acquire leases the lowest free worker of a Snowflake sequence.
type Acquire struct {
	Name string
	// ID will identify the lease. It is random, and new for each command. [Owner.Tag] makes
	// the lease count against a share.
	ID string
	// Request, unless empty, is the same in every retry of one call. A retry gets the
	// lease of the earlier attempt, and not a second worker.
	Request string
	// Holder tells operators who holds the worker.
	Holder string
	// Now is the cluster's time.
	Now Millis
}

func (*Acquire) opcode() opcode { return opAcquire }

func (cmd *Acquire) fields(c *codec) {
	text(c, &cmd.Name)
	text(c, &cmd.ID)
	text(c, &cmd.Request)
	text(c, &cmd.Holder)
	number(c, &cmd.Now)
}

func (cmd *Acquire) apply(t *txn) Result {
	s, err := t.snowflake(cmd.Name, cmd.Now)
	if err != nil {
		return Result{Err: err}
	}
	if cmd.Now < s.leaseFloor {
		return Result{Err: ids.ErrConflict.Errorf("the cluster was restored or resumed, and sequence %q grants no lease until %s, when all from before have ended",
			s.Name, s.leaseFloor.Time().Format(time.RFC3339))}
	}
	now := s.Snowflake.Layout.TickAt(cmd.Now.Time())
	w, err := t.pickWithinShare(&s, cmd)
	if err != nil {
		return Result{Err: err}
	}
	if cmd.Request == "" || w.lease.request != cmd.Request {
		w.mark, w.releasedBy = w.firstUnused(), ""
		w.lease = lease{id: cmd.ID, request: cmd.Request, holder: cmd.Holder, from: max(w.mark, now)}
	}
	return t.extend(s, w, cmd.Now, max(firstLease, firstLeaseTicks*s.Snowflake.Layout.Tick()))
}

// pickWorker returns the worker that an earlier attempt of request has leased, or else
// the lowest free one, or else the lowest that was never leased. A worker is free if
// nobody can have used it at that time or later. With an archive, it must also be covered.
func (t *txn) pickWorker(s *Sequence, request string, at Millis) (worker, error) {
	settings, now := s.Snowflake, s.Snowflake.Layout.TickAt(at.Time())
	var free *worker
	anyFree := false
	neverLeased, soonest := settings.FirstWorker, worker{mark: settings.Layout.Ticks()}
	for w := range t.workers(s.Name, settings.FirstWorker) {
		if w.number > settings.LastWorker {
			break
		}
		if request != "" && w.lease.request == request {
			return w, nil
		}
		if free == nil && w.firstUnused() <= now {
			if anyFree = true; t.meta.Archive.covers(settings.Layout, &w, at) {
				free = &w
			}
		}
		if w.firstUnused() <= soonest.firstUnused() {
			soonest = w
		}
		if w.number == neverLeased {
			neverLeased++
		}
	}
	switch {
	case free != nil:
		return *free, nil
	case anyFree:
		return worker{}, errNoCoveredWorker(s.Name)
	case neverLeased > settings.LastWorker:
		return worker{}, errNoWorker(s, soonest, now)
	case !t.hasRoomFor(s, neverLeased):
		return worker{}, ids.ErrLimit.Errorf("no worker is free: a sequence can have %d in use and the cluster %d",
			t.limits.workersPerSequence, t.limits.workers)
	case t.meta.Archive.On():
		return worker{}, errNoCoveredWorker(s.Name)
	}
	// The scan found no record of this worker. get also checks that none is hidden by a
	// damaged key.
	w := worker{number: neverLeased}
	if !t.get(workerKey(s.Name, neverLeased), &w) {
		t.meta.workers++
	}
	return w, nil
}

// hasRoomFor reports whether the limits allow a record for a worker that has none.
func (t *txn) hasRoomFor(s *Sequence, w ids.Worker) bool {
	return w-s.Snowflake.FirstWorker < ids.Worker(t.limits.workersPerSequence) && t.meta.workers < t.limits.workers
}

func errNoCoveredWorker(name string) error {
	return ids.ErrUnavailable.Errorf("sequence %q has no free worker under a ceiling, and gets more when the archive has stored the next record: see `idraft archive status`", name)
}

func errNoWorker(s *Sequence, soonest worker, now ids.Tick) error {
	settings := s.Snowflake
	at := settings.Layout.Time(soonest.firstUnused())
	if soonest.lease.id == "" && at.Sub(settings.Layout.Time(now)) <= shortWait {
		return ids.ErrUnavailable.Errorf("no worker of sequence %q is free yet: one has just been released", s.Name)
	}
	return ids.ErrLimit.Errorf("no worker is free: all of sequence %q, %d-%d, are held, the first until %s; "+
		"`idraft sequence show` lists the holders, and `idraft sequence update --workers` can add more",
		s.Name, settings.FirstWorker, settings.LastWorker, at.Format(time.RFC3339))
}

// Renew moves the end of a lease later, if it is still the worker's current lease.
// The end never moves back, so a repeated or late Renew does no harm.
type Renew struct {
	Name   string
	Worker ids.Worker
	ID     string
	Now    Millis
	// Grow doubles the length of the lease, up to the horizon.
	Grow bool
}

func (*Renew) opcode() opcode { return opRenew }

func (cmd *Renew) fields(c *codec) {
	text(c, &cmd.Name)
	number(c, &cmd.Worker)
	text(c, &cmd.ID)
	number(c, &cmd.Now)
	flag(c, &cmd.Grow)
}

func (cmd *Renew) apply(t *txn) Result {
	s, err := t.snowflake(cmd.Name, cmd.Now)
	if err != nil {
		return Result{Err: err}
	}
	w, held := t.currentLease(cmd.Name, cmd.Worker, cmd.ID)
	switch settings := s.Snowflake; {
	case !held:
		return Result{Err: ids.ErrConflict.Errorf("the lease on worker %d of sequence %q has ended: acquire a new one", cmd.Worker, s.Name)}
	case w.number < settings.FirstWorker || w.number > settings.LastWorker:
		return Result{Err: ids.ErrConflict.Errorf("worker %d is no longer among those of sequence %q: acquire a new lease", w.number, s.Name)}
	case w.lease.from > settings.Layout.TickAt(cmd.Now.Time().Add(shortWait)),
		w.lease.until > settings.Layout.TickAt(cmd.Now.Time().Add(shortWait+settings.Horizon)):
		// The lease was made while cluster time was wrongly ahead. Its holder could not
		// mint until the clocks caught up, so make it take another worker.
		return Result{Err: ids.ErrConflict.Errorf("the lease on worker %d of sequence %q lies ahead of cluster time: acquire a new one", w.number, s.Name)}
	case !t.meta.Archive.covers(settings.Layout, &w, cmd.Now):
		return Result{Err: ids.ErrConflict.Errorf("worker %d of sequence %q has reached its ceiling: acquire a new lease", w.number, s.Name)}
	case cmd.Grow:
		w.lease.length *= 2
	}
	return t.extend(s, w, cmd.Now, w.lease.length)
}

// currentLease returns a worker, and whether id is that of its current lease.
func (t *txn) currentLease(name string, number ids.Worker, id string) (w worker, ok bool) {
	ok = t.get(workerKey(name, number), &w) && id != "" && w.lease.id == id
	return w, ok
}

// Release ends a lease whose holder has stopped minting. The worker's mark moves only
// past the last tick used, so the worker is soon free again. Release does nothing if
// the lease is no longer the worker's current one.
//
// Invariant: a new lease starts at or above the worker's firstUnused. Only Release lowers
// that, and it trusts the holder, who must stop minting first and must not understate Last.
type Release struct {
	Name   string
	Worker ids.Worker
	ID     string
	// Last is the highest tick that the holder has used. One below the start of the lease
	// means that the lease was not used.
	Last ids.Tick
}

func (*Release) opcode() opcode { return opRelease }

func (cmd *Release) fields(c *codec) {
	text(c, &cmd.Name)
	number(c, &cmd.Worker)
	text(c, &cmd.ID)
	number(c, &cmd.Last)
}

func (cmd *Release) apply(t *txn) Result {
	if w, held := t.currentLease(cmd.Name, cmd.Worker, cmd.ID); held {
		if cmd.Last >= w.lease.from {
			w.mark = min(cmd.Last, w.lease.until-1) + 1
		}
		if t.meta.SharesBind() {
			w.releasedBy = w.owner()
		}
		w.lease = lease{}
		t.put(workerKey(cmd.Name, w.number), &w)
	}
	return Result{}
}
