package workload

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	adminPace = 200 * time.Millisecond
	// interruptedRemovalTimeout is how long DeleteSequences goes on after an interrupt.
	interruptedRemovalTimeout = 5 * time.Second
)

// churn creates, advances, deletes and revives sequences under the load.
func (w *Workload) churn(ctx context.Context) {
	w.repeat(adminPace, func(random *rand.Rand) {
		w.restoring.RLock()
		defer w.restoring.RUnlock()
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		mode := anyOf(random, modes)
		unlock, ok := w.tryChange(mode)
		if !ok {
			return
		}
		defer unlock()
		s := w.find(mode, churned)
		if lateSequence := w.find(mode, late); !w.cfg.Drill && !lateSequence.created.Load() && w.cfg.Recorder.Now() > w.cfg.Duration/4 {
			_ = w.create(ctx, lateSequence)
		}
		if random.IntN(3) == 0 {
			_ = w.remove(ctx, s)
			clock.Sleep(ctx, time.Duration(random.Int64N(int64(50*time.Millisecond))))
		} else {
			// The target lies below the IDs in use, inside the leader's window, or
			// beyond it.
			_ = w.advance(ctx, s, max(0, s.latest.Load()+anyOf(random, []int64{-100, 50, 700, 10_000})))
		}
		_ = w.create(ctx, s)
	})
}

// tryChange takes the lock for a change to a sequence of that mode, if it needs one.
func (w *Workload) tryChange(mode ids.Mode) (unlock func(), ok bool) {
	if mode != ids.Gapless {
		return func() {}, true
	}
	select {
	case w.changingGapless <- struct{}{}:
		return func() { <-w.changingGapless }, true
	default:
		return nil, false
	}
}

// change makes one admin call and records it. id is the target of an advance.
func (w *Workload) change(call history.Call, s *sequence, id int64, do func(idraftv1.AdminServiceClient) error) error {
	return w.record(history.Op{Call: call, Client: w.admin.index, Sequence: s.index, First: id}, func(*history.Op) error {
		return do(idraftv1.NewAdminServiceClient(w.admin.Conn()))
	})
}

func (w *Workload) create(ctx context.Context, s *sequence) error {
	err := w.change(history.Create, s, 0, func(idraftv1.AdminServiceClient) error { return w.admin.Ensure(ctx, s.Definition) })
	if err == nil {
		s.created.Store(true)
	}
	return err
}

func (w *Workload) advance(ctx context.Context, s *sequence, to int64) error {
	raise(&s.advanced, to)
	return w.change(history.Advance, s, to, func(admin idraftv1.AdminServiceClient) error {
		_, err := admin.AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: s.Name, To: to})
		return err
	})
}

func (w *Workload) remove(ctx context.Context, s *sequence) error {
	return w.change(history.Delete, s, 0, func(admin idraftv1.AdminServiceClient) error {
		_, err := admin.DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: s.Name, RequestId: cryptorand.Text()})
		return err
	})
}

// DeleteSequences stops the load and deletes the run's sequences, for a cluster that
// outlives the run. It does so even if ctx has ended, but then gives up sooner.
func (w *Workload) DeleteSequences(ctx context.Context) error {
	w.Stop()
	removal, cancel := context.WithTimeout(context.WithoutCancel(ctx), longTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		clock.Sleep(removal, interruptedRemovalTimeout)
		cancel()
	})()
	var left error
	for _, s := range w.sequences {
		// A creation may have taken effect without an answer, so all are tried.
		if err := w.remove(removal, s); left == nil && err != nil && !errors.Is(err, ids.ErrNotFound) {
			left = fmt.Errorf("sequences of the run, such as %q, may be left on the cluster: %w", s.Name, err)
		}
	}
	return left
}

// CreateLate creates the late sequences. A drill calls it after its backup or its copy of
// the disks, so that those do not know them.
func (w *Workload) CreateLate(ctx context.Context) error {
	for _, mode := range modes {
		if err := w.create(ctx, w.find(mode, late)); err != nil {
			return err
		}
	}
	return nil
}

// ExpectRestore holds back admin calls, and calls on late sequences, until resume is
// called. All other callers go on through the loss and the restore of the cluster.
func (w *Workload) ExpectRestore() (resume func()) {
	w.restoring.Lock()
	w.setLeasesMayWait(true)
	return func() {
		w.restoring.Unlock()
		time.AfterFunc(3*horizon, func() { w.setLeasesMayWait(false) })
	}
}

// ExpectResume is [Workload.ExpectRestore] for a halt and a resume. Leases may be refused
// for the rest of the run, since a clock fault can set cluster time back to before the
// resume.
func (w *Workload) ExpectResume() (goOn func()) {
	w.restoring.Lock()
	w.setLeasesMayWait(true)
	return w.restoring.Unlock
}

func (w *Workload) setLeasesMayWait(on bool) {
	for _, s := range w.ofKind(ids.Snowflake) {
		s.leasesMayWait.Store(on)
	}
}

// LiftGuard lifts the guard that a restore or a resume has set.
func (w *Workload) LiftGuard(ctx context.Context) error {
	_, err := idraftv1.NewAdminServiceClient(w.admin.Conn()).LiftGuard(ctx, new(idraftv1.LiftGuardRequest))
	return err
}

// RedoAfterRestore repeats the changes that the restored backup lacks, as a careful
// operator would. It creates the late sequences again and advances them by skip, lifts
// the restore guard, repeats the highest advance of each churned sequence, and releases the series.
func (w *Workload) RedoAfterRestore(ctx context.Context, skip int64) error {
	for _, mode := range modes {
		// The sequence is advanced instead of being given a higher start, because
		// clients count their positions from the start.
		s := w.find(mode, late)
		err := w.change(history.Create, s, 0, func(admin idraftv1.AdminServiceClient) error {
			_, err := admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(s.Definition), RequestId: cryptorand.Text()})
			return err
		})
		if err == nil {
			err = w.advance(ctx, s, s.latest.Load()+min(skip, s.Max-s.latest.Load()))
		}
		if err != nil {
			return fmt.Errorf("create %q again: %w", s.Name, err)
		}
	}
	if err := w.LiftGuard(ctx); err != nil {
		return fmt.Errorf("lift the guard: %w", err)
	}
	for _, mode := range modes {
		// The sequence may have been deleted at the time of the backup.
		s := w.find(mode, churned)
		err := w.create(ctx, s)
		if err == nil {
			err = w.advance(ctx, s, s.advanced.Load())
		}
		if err != nil {
			return fmt.Errorf("advance %q again: %w", s.Name, err)
		}
	}
	return w.ReleaseSeries(ctx)
}
