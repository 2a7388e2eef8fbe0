package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/store"
)

const (
	// maxLookInterval bounds the time until a cluster notices that it has been replaced.
	maxLookInterval = 5 * time.Second
	// retryPause is the longest pause after a failure.
	retryPause = time.Second
	// The records that a restore would need are read again after so many intervals, or an hour.
	verifyIntervals = 60
	// liftsPerEntry is the most ceilings that one log entry lifts. Callers wait while it is applied.
	liftsPerEntry = 256
)

// LookInterval returns how often a member should look at the archive.
func LookInterval(s fsm.ArchiveSettings) time.Duration { return min(s.Interval, maxLookInterval) }

// schedule decides when a Keeper uses one archive.
type schedule struct {
	*Keeper
	planner *planner
	writer  *Writer
	// recordDue and lookDue are when the next record and the next look are due.
	recordDue, lookDue time.Time
	// damaged is the last record that verify has found unreadable.
	damaged atomic.Uint64
	// pruning is held while old records are being removed, in one of goroutines.
	pruning    sync.Mutex
	goroutines sync.WaitGroup
}

// keep stores records until the cluster leaves the archive, or the leadership ends.
func (k *Keeper) keep(began fsm.Archive) {
	ctx, cancel := context.WithCancel(k.ctx)
	s := &schedule{Keeper: k, planner: newPlanner(k.cfg.State, k.cfg.Now)}
	defer func() {
		cancel()
		s.goroutines.Wait()
		k.planner.Store(nil)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.health = Health{}
	}()
	k.planner.Store(s.planner)
	s.planner.scan(began.ArchiveSettings, func() bool { return ctx.Err() != nil })
	for a := k.cfg.Log.Archive(); ctx.Err() == nil && a.URL == began.URL && a.ID == began.ID; a = k.cfg.Log.Archive() {
		err := s.step(ctx, a)
		k.haltIfUnplanned(err)
		if errors.Is(err, errForeign) && a.Stored.Number == 0 {
			// Another cluster has enabled this location at the same moment, and was first.
			err = cmp.Or(k.cfg.Log.Commit(&fsm.DetachArchive{ID: a.ID}), err)
		}
		if ctx.Err() != nil || !k.cfg.Log.Archive().On() {
			return
		}
		if k.setProblem(err); err != nil {
			s.recordDue = time.Time{} // only a record shows that the problem is gone
			s.review(ctx)
			k.sleep(min(retryPause, a.Interval), nil)
		} else {
			k.sleep(min(time.Until(s.recordDue), time.Until(s.lookDue)), k.wake)
		}
	}
}

func (k *Keeper) setProblem(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	before := k.health.Problem
	if err == nil {
		k.health.Problem = ""
		if before != "" {
			k.cfg.Logger.Info("the archive works again")
		}
		return
	}
	if k.health.Problem = err.Error(); before == "" {
		k.cfg.Logger.Warn("the archive stores no records", "err", err)
	}
}

// step stores a record or looks at the archive, if either is due.
func (s *schedule) step(ctx context.Context, a fsm.Archive) error {
	if s.writer == nil {
		w, err := s.newWriter(a.URL)
		if err != nil {
			return err
		}
		s.writer = w
		s.goroutines.Go(func() { s.verify(ctx, w.Store) })
	}
	s.writer.Damaged = s.damaged.Load()
	now, err := s.cfg.ClusterTime(ctx)
	if err != nil {
		return err
	}
	needed := !time.Now().Before(s.recordDue) || s.isAwaited() || s.planner.isUrgent(a.ArchiveSettings, now)
	if !needed && time.Now().Before(s.lookDue) {
		return nil
	}
	s.lookDue = time.Now().Add(LookInterval(a.ArchiveSettings))
	if !needed && !s.review(ctx).urgent {
		if sight, err := s.writer.Look(ctx); err != nil || sight.Broken == "" {
			return err
		}
	}
	return s.write(ctx)
}

// verify reads the records that a restore would need, now and then until ctx ends. If one is
// damaged, a full record takes their place before a disaster finds it.
func (s *schedule) verify(ctx context.Context, records store.Store) {
	for {
		select {
		case <-time.After(min(verifyIntervals*s.cfg.Log.Archive().Interval, time.Hour)):
		case <-ctx.Done():
			return
		}
		a := s.cfg.Log.Archive()
		if !a.On() {
			return
		}
		for number := a.Base; a.Base != 0 && number <= a.Stored.Number; number++ {
			if _, _, err := readWhole(ctx, records, number); isUnreadable(err) {
				s.damaged.Store(number)
			} else if err != nil {
				break // the next look reports a store that fails
			}
		}
	}
}

// review reviews the sequences, and publishes the least headroom.
func (s *schedule) review(ctx context.Context) review {
	a := s.cfg.Log.Archive()
	now, err := s.cfg.ClusterTime(ctx)
	if err != nil || !a.On() {
		return review{}
	}
	r := s.planner.review(a, now)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health.Tightest, s.health.Headroom, s.health.Held = r.tightest, r.headroom, r.held
	return r
}

// write stores a record with the ceilings that are needed now, after finishing any older plan.
func (s *schedule) write(ctx context.Context) error {
	if err := s.cfg.MayWrite(ctx); err != nil {
		_, seen := s.writer.Look(ctx)
		return cmp.Or(seen, err)
	}
	var plannedAt time.Time
	var postponed bool
	h, err := s.writer.Write(ctx, func(sight Sight) (closing bool, err error) {
		if sight.Broken != "" {
			s.cfg.Logger.Warn("the archive has lost a record, so the next one is full", "cause", sight.Broken)
		}
		plannedAt = time.Now()
		s.beginPlan()
		r := s.review(ctx)
		closing = s.closing.Load() > 0
		postponed, err = s.commitLifts(r.lifts, r.optional)
		return closing, err
	})
	if err != nil {
		return err
	}
	a := s.cfg.Log.Archive()
	if h.Kind == Full && a.On() && s.pruning.TryLock() {
		s.goroutines.Go(func() {
			defer s.pruning.Unlock()
			if err := Prune(ctx, s.writer.Store, h.Number, RetentionFor(a.Keep)); err != nil && ctx.Err() == nil {
				s.cfg.Logger.Warn("cannot remove old records from the archive", "err", err)
			}
		})
	}
	if plannedAt.IsZero() {
		// An older plan may lack what callers wait for, so another record follows it at once.
		s.recordDue = time.Time{}
		return nil
	}
	// The interval's record stays due while it has lifts to do, or frequent callers would put it off for good.
	if !postponed {
		s.recordDue = plannedAt.Add(a.Interval)
	}
	s.review(ctx)
	s.setProblem(nil)
	s.endWaits()
	return nil
}

// commitLifts commits all of lifts, and then optional until somebody waits for a record. It reports
// whether any of those are postponed. Some are always committed, so that they make progress even if
// somebody waits all the time.
func (k *Keeper) commitLifts(lifts, optional []fsm.Command) (postponed bool, err error) {
	rest := slices.Concat(byName(lifts), byName(optional))
	for len(rest) > 0 {
		n := fitEntry(rest)
		// The sequence may have been deleted since the review.
		if err := k.cfg.Log.Commit(rest[:n]...); err != nil && !errors.Is(err, ids.ErrNotFound) {
			return false, err
		}
		if rest = rest[n:]; len(rest) < len(optional) && k.isAwaited() {
			break
		}
	}
	return len(rest) > 0, nil
}

// byName sorts lifts by their sequences. An entry then rewrites a few neighbouring pages of the
// state, instead of one page for each lift.
func byName(lifts []fsm.Command) []fsm.Command {
	name := func(cmd fsm.Command) string {
		if cover, ok := cmd.(*fsm.CoverWorkers); ok {
			return cover.Name
		}
		return cmd.(*fsm.LiftCeiling).Name
	}
	return slices.SortedStableFunc(slices.Values(lifts), func(a, b fsm.Command) int { return cmp.Compare(name(a), name(b)) })
}

// fitEntry returns how many of the first lifts fit one log entry.
func fitEntry(lifts []fsm.Command) int {
	ceilings := 0
	for i, cmd := range lifts {
		if cover, ok := cmd.(*fsm.CoverWorkers); ok {
			ceilings += len(cover.Workers)
		} else {
			ceilings++
		}
		if ceilings > liftsPerEntry && i > 0 {
			return i
		}
	}
	return len(lifts)
}
