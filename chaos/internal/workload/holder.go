package workload

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// borrowingBurst is enough IDs to use all the ticks that a steady minter may borrow.
const borrowingBurst = 50

// holder mints under leases as the Go client does, but with bad manners.
type holder struct {
	*Workload
	sequence *sequence
	stub     idraftv1.IDServiceClient
	minter   *ids.Minter
	old      *leftovers
	// suspended is the time that its monotonic clock has missed.
	suspended time.Duration
}

// hold runs one holder from start to end, and reports whether it released its worker.
func (w *Workload) hold(ctx context.Context, random *mathrand.Rand, s *sequence, wall *clock.Clock, old *leftovers) bool {
	index, ok := w.enrollHolder("holder")
	if !ok {
		return false
	}
	h := &holder{Workload: w, sequence: s, stub: idraftv1.NewIDServiceClient(anyOf(random, w.stubs).Conn()), old: old}
	h.minter = ids.NewMinter(s.Snowflake, ids.Clock{
		Wall:      wall.Now,
		Monotonic: func() time.Duration { return w.cfg.Recorder.Now() - h.suspended },
	})
	if w.burst(ctx, index, s, 1, h.next) != nil {
		h.release(ctx)
		return false
	}
	// These may name the very worker that has just been leased again.
	old.resend(ctx, random, h.stub)

	switch random.IntN(12) {
	case 0, 1:
		_ = w.burst(ctx, index, s, borrowingBurst, h.next)
		return false // a crash
	case 2:
		const silence = horizon * 3 / 2
		pause(w.stopped, silence)
		// A suspended machine wakes up believing that its lease still runs.
		h.suspended = anyOf(random, []time.Duration{0, silence})
	}
	_ = w.burst(ctx, index, s, maxCount, h.next)
	_ = w.burst(ctx, index, s, 1, func(ctx context.Context) (int64, error) {
		if err := h.extend(ctx); err != nil {
			return 0, err
		}
		return h.next(ctx)
	})
	_ = w.burst(ctx, index, s, borrowingBurst, h.next)
	h.release(ctx)
	return w.stopped.Err() == nil
}

func (h *holder) next(ctx context.Context) (int64, error) {
	for extended := false; ; {
		id, wait, err := h.minter.Mint()
		switch {
		case errors.Is(err, ids.ErrNoLease) && extended:
			return 0, ids.ErrClock.Errorf("a fresh lease does not cover this holder's time")
		case errors.Is(err, ids.ErrNoLease):
			if err := h.extend(ctx); err != nil {
				return 0, err
			}
			extended = true
		case err != nil || wait == 0:
			return id, err
		case !pause(ctx, wait):
			return 0, ids.ErrClock.Errorf("the clock did not catch up in time")
		}
	}
}

// extend renews the lease, or acquires one if there is none or the renewal is refused.
func (h *holder) extend(ctx context.Context) error {
	s := h.sequence
	if lease := h.minter.Lease(); lease.ID != "" {
		renewal := &idraftv1.RenewLeaseRequest{Sequence: s.Name, Worker: int64(lease.Worker), LeaseId: lease.ID}
		h.old.renewals = keep(h.old.renewals, renewal)
		reply, err := h.stub.RenewLease(ctx, renewal)
		if err == nil {
			return h.minter.Adopt(reply.GetLease().AsLease())
		}
		if !errors.Is(err, ids.ErrConflict) {
			return err
		}
		h.release(ctx)
	}
	reply, err := h.stub.AcquireLease(ctx, &idraftv1.AcquireLeaseRequest{Sequence: s.Name, Holder: "idraft chaos", RequestId: rand.Text()})
	if errors.Is(err, ids.ErrLimit) {
		s.starved.CompareAndSwap(0, int64(h.cfg.Recorder.Now()))
	}
	if err != nil {
		return err
	}
	s.starved.Store(0)
	return h.minter.Adopt(reply.GetLease().AsLease())
}

func (h *holder) release(ctx context.Context) {
	lease := h.minter.Lease()
	if lease.ID == "" {
		return
	}
	h.minter.Drop()
	release := &idraftv1.ReleaseLeaseRequest{
		Sequence: h.sequence.Name, Worker: int64(lease.Worker), LeaseId: lease.ID, LastTick: new(int64(h.minter.Unused() - 1)),
	}
	h.old.releases = keep(h.old.releases, release)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = h.stub.ReleaseLease(ctx, release)
}
