package fsm

import (
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// firstLease is short, so that a crash loop does not drain the workers.
	firstLease      = 10 * time.Second
	firstLeaseTicks = 4
	// briefWait is how soon a released worker must be free for a caller to wait for it.
	briefWait = 2 * time.Second
)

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

// extend makes w's lease last for length from now, unless it lasts longer already.
func (t *txn) extend(s Sequence, w worker, now Millis, length time.Duration) Result {
	layout := s.Snowflake.Layout
	w.lease.length = min(length, s.Snowflake.Horizon)
	w.lease.until = max(w.lease.until, min(layout.TickAt(now.Time().Add(w.lease.length)), layout.Ticks()))
	t.put(workerKey(s.Name, w.number), &w)
	return Result{Sequence: s, Lease: ids.Lease{ID: w.lease.id, Worker: w.number, From: w.lease.from, Until: w.lease.until, Now: now.Time()}}
}

// Acquire leases the lowest free worker of a Snowflake sequence.
type Acquire struct {
	Name string
	// ID is random, and new for each command.
	ID string
	// Request, unless empty, is the same in every retry of one call.
	Request string
	Holder  string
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
		return Result{Err: ids.ErrConflict.Errorf("the cluster was restored, and sequence %q grants no lease until %s, when all from before have ended",
			s.Name, s.leaseFloor.Time().Format(time.RFC3339))}
	}
	now := s.Snowflake.Layout.TickAt(cmd.Now.Time())
	w, err := t.pickWorker(&s, cmd.Request, now)
	if err != nil {
		return Result{Err: err}
	}
	if cmd.Request == "" || w.lease.request != cmd.Request {
		w.mark = w.unused()
		w.lease = lease{id: cmd.ID, request: cmd.Request, holder: cmd.Holder, from: max(w.mark, now)}
	}
	return t.extend(s, w, cmd.Now, max(firstLease, firstLeaseTicks*s.Snowflake.Layout.Tick()))
}

// pickWorker returns the worker that request holds, or else a free one: one
// that nobody can have used at the tick now or later.
func (t *txn) pickWorker(s *Sequence, request string, now ids.Tick) (worker, error) {
	settings := s.Snowflake
	var free *worker
	fresh, soonest := settings.FirstWorker, worker{mark: settings.Layout.Ticks()}
	for w := range t.workers(s.Name, settings.FirstWorker) {
		if w.number > settings.LastWorker {
			break
		}
		if request != "" && w.lease.request == request {
			return w, nil
		}
		if free == nil && w.unused() <= now {
			free = &w
		}
		if w.unused() <= soonest.unused() {
			soonest = w
		}
		if w.number == fresh {
			fresh++
		}
	}
	switch {
	case free != nil:
		return *free, nil
	case fresh > settings.LastWorker:
		return worker{}, errNoWorker(s, soonest, now)
	case fresh-settings.FirstWorker >= ids.Worker(t.limits.workersPerSequence) || t.meta.workers >= t.limits.workers:
		return worker{}, ids.ErrLimit.Errorf("no worker is free: a sequence can have %d in use and the cluster %d",
			t.limits.workersPerSequence, t.limits.workers)
	}
	// The lookup proves that no damaged key hides a record of this worker.
	w := worker{number: fresh}
	if !t.get(workerKey(s.Name, fresh), &w) {
		t.meta.workers++
	}
	return w, nil
}

func errNoWorker(s *Sequence, soonest worker, now ids.Tick) error {
	settings := s.Snowflake
	at := settings.Layout.Time(soonest.unused())
	if soonest.lease.id == "" && at.Sub(settings.Layout.Time(now)) <= briefWait {
		return ids.ErrUnavailable.Errorf("no worker of sequence %q is free yet: one has just been released", s.Name)
	}
	return ids.ErrLimit.Errorf("no worker is free: all of sequence %q, %d-%d, are held, the first until %s; "+
		"`idraft sequence show` lists the holders, and `idraft sequence update --workers` can add more",
		s.Name, settings.FirstWorker, settings.LastWorker, at.Format(time.RFC3339))
}

// Renew extends a worker's current lease.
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
	w, held := t.held(cmd.Name, cmd.Worker, cmd.ID)
	switch settings := s.Snowflake; {
	case !held:
		return Result{Err: ids.ErrConflict.Errorf("the lease on worker %d of sequence %q has ended: acquire a new one", cmd.Worker, s.Name)}
	case w.number < settings.FirstWorker || w.number > settings.LastWorker:
		return Result{Err: ids.ErrConflict.Errorf("worker %d is no longer among those of sequence %q: acquire a new lease", w.number, s.Name)}
	case w.lease.from > settings.Layout.TickAt(cmd.Now.Time().Add(briefWait)),
		w.lease.until > settings.Layout.TickAt(cmd.Now.Time().Add(briefWait+settings.Horizon)):
		// It dates from a wrong cluster time, and its holder would wait for the clocks to catch up.
		return Result{Err: ids.ErrConflict.Errorf("the lease on worker %d of sequence %q lies ahead of cluster time: acquire a new one", w.number, s.Name)}
	case cmd.Grow:
		w.lease.length *= 2
	}
	return t.extend(s, w, cmd.Now, w.lease.length)
}

// held returns a worker if id is that of its current lease.
func (t *txn) held(name string, number ids.Worker, id string) (w worker, ok bool) {
	ok = t.get(workerKey(name, number), &w) && id != "" && w.lease.id == id
	return w, ok
}

// Release ends a worker's current lease, whose holder has stopped minting. It
// does nothing to any other.
type Release struct {
	Name   string
	Worker ids.Worker
	ID     string
	// Last is the highest tick that the holder has used.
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
	if w, held := t.held(cmd.Name, cmd.Worker, cmd.ID); held {
		if cmd.Last >= w.lease.from {
			w.mark = min(cmd.Last, w.lease.until-1) + 1
		}
		w.lease = lease{}
		t.put(workerKey(cmd.Name, w.number), &w)
	}
	return Result{}
}
