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
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	horizon = time.Second
	// spareWorkers is how many workers a sequence has beyond one for each node.
	spareWorkers = 4
	// generations bounds the turns of one succession, so that the holders of a
	// run of any length fit the history's client numbers.
	maxHolderStarts = 3000
)

func newSnowflake(name string, policy ids.ClockPolicy, nodes int) (ids.Definition, error) {
	// With 8 IDs to a tick, a small burst has to borrow. No clock fault reaches either end of this time.
	layout, err := ids.NewLayout("time:41,rollback:2,worker:16,sequence:3", 10*time.Millisecond, time.Unix(0, 0))
	def := ids.DefineSnowflake(name, layout)
	def.Snowflake.ClockPolicy, def.Snowflake.Horizon, def.Snowflake.LastWorker = policy, horizon, ids.Worker(nodes+spareWorkers-1)
	return def, err
}

func (w *Workload) startSnowflakes(ctx context.Context) {
	interval := max(100*time.Millisecond, w.cfg.Duration/maxHolderStarts)
	for _, s := range w.ofKind(ids.Snowflake) {
		clients, holders := w.newClock(), w.newClock()
		w.repeat(interval, func(random *rand.Rand) { w.runShortLivedClient(ctx, random, s, clients) })
		var stale staleRequests
		w.repeat(2*interval, func(random *rand.Rand) {
			// A successor comes at once, while the ticks borrowed before it are still ahead.
			for range 3 {
				if !w.runHolder(ctx, random, s, holders, &stale) {
					break
				}
			}
		})
		w.replaceParkedWorkers(ctx, s)
	}
}

// liveBriefly runs a Go client that leases a worker, mints for a while and closes.
func (w *Workload) runShortLivedClient(ctx context.Context, random *rand.Rand, s *sequence, wall *clock.Clock) {
	index, ok := w.registerHolder("short-lived client")
	if !ok {
		return
	}
	cfg := w.cfg.Client
	cfg.Now, cfg.Unbuffered = wall.Now, false
	c, err := client.New(cfg)
	if err != nil {
		return // the same settings have made clients before
	}
	defer func() { _ = c.Close() }()
	for range 1 + random.IntN(12) {
		err := w.burst(ctx, index, s, 1+random.IntN(maxCount), c.Sequence(s.Name).Next)
		if err != nil || !clock.Sleep(w.stopped, 2*lightPace) {
			return
		}
	}
}

// enrollHolder gives a holder its own place in the history, if one is left.
func (w *Workload) registerHolder(what string) (uint16, bool) {
	return w.register(history.Client{Name: fmt.Sprint(what, " ", w.holders.Add(1)), Rising: true, Buffered: true})
}

// replaceParkedWorkers moves on to fresh workers once none has been free for
// longer than a lease: a majority of wild clocks can park them for decades.
func (w *Workload) replaceParkedWorkers(ctx context.Context, s *sequence) {
	first, count := int64(0), int64(s.Snowflake.LastWorker)+1
	w.repeat(adminPace, func(*rand.Rand) {
		if since := s.noFreeWorkerSince.Load(); since == 0 || w.cfg.Recorder.Now()-time.Duration(since) < horizon {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		first = (first + count) % (int64(s.Snowflake.Layout.Workers()) - count)
		change := &idraftv1.Snowflake{Workers: &idraftv1.WorkerRange{First: first, Last: first + count - 1}}
		_, err := idraftv1.NewAdminServiceClient(w.admin.Conn()).UpdateSequence(ctx, &idraftv1.UpdateSequenceRequest{
			Definition: &idraftv1.Definition{Name: s.Name, Kind: &idraftv1.Definition_Snowflake{Snowflake: change}},
		})
		if err == nil {
			s.noFreeWorkerSince.Store(0)
		}
	})
}

// borrowingBurst is enough IDs to use all the ticks that a steady minter may borrow.
const borrowingBurst = 50

// holder mints under leases as the Go client does, but with bad manners.
type holder struct {
	*Workload
	sequence *sequence
	stub     idraftv1.IDServiceClient
	minter   *ids.Minter
	stale    *staleRequests
	// suspended is the time that its monotonic clock has missed.
	suspended time.Duration
}

// hold runs one holder from start to end, and reports whether it released its worker.
func (w *Workload) runHolder(ctx context.Context, random *rand.Rand, s *sequence, wall *clock.Clock, stale *staleRequests) bool {
	index, ok := w.registerHolder("holder")
	if !ok {
		return false
	}
	h := &holder{Workload: w, sequence: s, stub: idraftv1.NewIDServiceClient(anyOf(random, w.stubs).Conn()), stale: stale}
	h.minter = ids.NewMinter(s.Snowflake, ids.Clock{
		Wall:      wall.Now,
		Monotonic: func() time.Duration { return w.cfg.Recorder.Now() - h.suspended },
	})
	if w.burst(ctx, index, s, 1, h.next) != nil {
		h.release(ctx)
		return false
	}
	// These may name the very worker that has just been leased again.
	stale.resend(ctx, random, h.stub)

	switch random.IntN(12) {
	case 0, 1:
		_ = w.burst(ctx, index, s, borrowingBurst, h.next)
		return false // a crash
	case 2:
		const silence = horizon * 3 / 2
		clock.Sleep(w.stopped, silence)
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
		case !clock.Sleep(ctx, wait):
			return 0, ids.ErrClock.Errorf("the clock did not catch up in time")
		}
	}
}

// extend renews the lease, or acquires one if there is none or the renewal is refused.
func (h *holder) extend(ctx context.Context) error {
	s := h.sequence
	if lease := h.minter.Lease(); lease.ID != "" {
		renewal := &idraftv1.RenewLeaseRequest{Sequence: s.Name, Worker: int64(lease.Worker), LeaseId: lease.ID}
		h.stale.renewals = appendBounded(h.stale.renewals, renewal)
		reply, err := h.stub.RenewLease(ctx, renewal)
		if err == nil {
			return h.minter.Adopt(reply.GetLease().AsLease())
		}
		if !errors.Is(err, ids.ErrConflict) {
			return err
		}
		h.release(ctx)
	}
	reply, err := h.stub.AcquireLease(ctx, &idraftv1.AcquireLeaseRequest{Sequence: s.Name, Holder: "idraft chaos", RequestId: cryptorand.Text()})
	if errors.Is(err, ids.ErrLimit) {
		s.noFreeWorkerSince.CompareAndSwap(0, int64(h.cfg.Recorder.Now()))
	}
	if err != nil {
		return err
	}
	s.noFreeWorkerSince.Store(0)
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
	h.stale.releases = appendBounded(h.stale.releases, release)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = h.stub.ReleaseLease(ctx, release)
}

const maxStaleRequests = 16

// leftovers is what earlier holders sent, to be delivered again as a slow network might.
type staleRequests struct {
	renewals []*idraftv1.RenewLeaseRequest
	releases []*idraftv1.ReleaseLeaseRequest
}

func appendBounded[T any](list []T, item T) []T {
	return append(list[max(0, len(list)+1-maxStaleRequests):], item)
}

// resend sometimes repeats one of them. Any harm shows in the IDs of later holders.
func (l *staleRequests) resend(ctx context.Context, random *rand.Rand, stub idraftv1.IDServiceClient) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	switch roll := random.IntN(4); {
	case roll == 0 && len(l.renewals) > 0:
		_, _ = stub.RenewLease(ctx, anyOf(random, l.renewals))
	case roll == 1 && len(l.releases) > 0:
		_, _ = stub.ReleaseLease(ctx, anyOf(random, l.releases))
	}
}
