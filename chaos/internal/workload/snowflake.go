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
	// spareWorkers is how many workers a sequence has beyond one for each node. With so
	// few, workers keep passing from one holder to the next.
	spareWorkers = 4
	// maxHolderStarts is about how often one caller may start holders or agents in a
	// run. Each is a client in the history, which has room for 65,536, so a longer run
	// starts them less often.
	maxHolderStarts = 3000
)

func newSnowflake(name string, policy ids.ClockPolicy, nodes int) (ids.Definition, error) {
	// With only 8 IDs to a tick, even a small burst has to borrow future ticks. The
	// time field is wide enough that no clock fault reaches either end of it.
	layout, err := ids.NewLayout("time:41,rollback:2,worker:16,sequence:3", 10*time.Millisecond, time.Unix(0, 0))
	def := ids.DefineSnowflake(name, layout)
	def.Snowflake.ClockPolicy, def.Snowflake.Horizon, def.Snowflake.LastWorker = policy, horizon, ids.Worker(nodes+spareWorkers-1)
	return def, err
}

// startSnowflakes starts three callers for each Snowflake sequence: one runs
// short-lived Go clients, one runs holders, and one replaces parked workers.
func (w *Workload) startSnowflakes(ctx context.Context) {
	interval := max(100*time.Millisecond, w.cfg.Duration/maxHolderStarts)
	for _, s := range w.ofKind(ids.Snowflake) {
		clients, holders := w.newClock(), w.newClock()
		w.repeat(interval, func(random *rand.Rand) { w.runShortLivedClient(ctx, random, s, clients) })
		var stale staleRequests
		w.repeat(2*interval, func(random *rand.Rand) {
			// After a release the next holder starts at once, while the ticks that its
			// predecessor borrowed are still in the future.
			for range 3 {
				if !w.runHolder(ctx, random, s, holders, &stale) {
					break
				}
			}
		})
		w.replaceParkedWorkers(ctx, s)
	}
}

// runShortLivedClient runs a Go client that leases a worker, mints for a while and
// closes.
func (w *Workload) runShortLivedClient(ctx context.Context, random *rand.Rand, s *sequence, wall *clock.Clock) {
	index, ok := w.registerHolder("short-lived client")
	if !ok {
		return
	}
	cfg := w.cfg.Client
	cfg.Now, cfg.Unbuffered = wall.Now, false
	c, err := client.New(cfg)
	if err != nil {
		return // This cannot happen: the same settings have made clients before.
	}
	defer func() { _ = c.Close() }()
	for range 1 + random.IntN(12) {
		err := w.shardedBurst(ctx, random, &connection{Client: c, index: index}, s, 1+random.IntN(maxCount))
		if err != nil || !clock.Sleep(w.stopped, 2*lightPace) {
			return
		}
	}
}

// registerHolder adds a Snowflake holder to the history as a client of its own, so that
// the rule one-holder can tell it from the others. It fails if no index is left.
func (w *Workload) registerHolder(what string) (uint16, bool) {
	return w.register(history.Client{Name: fmt.Sprint(what, " ", w.holders.Add(1)), Rising: true, Buffered: true})
}

// replaceParkedWorkers moves the sequence on to unused workers once none has been free
// for longer than a lease. If a majority of the nodes' clocks jump ahead, the workers
// leased meanwhile get marks far in the future, and may be unusable for decades.
func (w *Workload) replaceParkedWorkers(ctx context.Context, s *sequence) {
	first, count := int64(0), int64(s.Snowflake.LastWorker)+1
	longestWait := horizon
	if w.cfg.takesOver() {
		// The recovered cluster is to wait for the workers that the old one has used.
		longestWait += w.cfg.Archive.Cover()
	}
	w.repeat(adminPace, func(*rand.Rand) {
		if since := s.noFreeWorkerSince.Load(); since == 0 || w.cfg.Recorder.Now()-time.Duration(since) < longestWait {
			return
		}
		first = (first + count) % (int64(s.Snowflake.Layout.Workers()) - count)
		if w.setWorkers(ctx, s, first, count) == nil {
			s.noFreeWorkerSince.Store(0)
		}
	})
}

func (w *Workload) setWorkers(ctx context.Context, s *sequence, first, count int64) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	change := &idraftv1.Snowflake{Workers: &idraftv1.WorkerRange{First: first, Last: first + count - 1}}
	_, err := idraftv1.NewAdminServiceClient(w.admin.Conn()).UpdateSequence(ctx, &idraftv1.UpdateSequenceRequest{
		Definition: &idraftv1.Definition{Name: s.Name, Kind: &idraftv1.Definition_Snowflake{Snowflake: change}},
	})
	return err
}

// borrowingBurst is enough IDs to use all the ticks that a steady minter may borrow.
const borrowingBurst = 50

// holder mints under leases as the Go client does, but misbehaves on purpose: it
// borrows as far ahead as it may, crashes without releasing, sleeps past its lease, and
// resends stale requests.
type holder struct {
	*Workload
	sequence *sequence
	stub     idraftv1.IDServiceClient
	minter   *ids.Minter
	stale    *staleRequests
	// suspended is how much time the holder's monotonic clock has missed, as on a
	// machine that was suspended.
	suspended time.Duration
}

// runHolder runs one holder from start to end. It reports whether the holder ended
// normally, with a release, and the load is still running.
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
	// A stale request may name the very worker that this holder has just leased.
	stale.resend(ctx, random, h.stub)

	switch random.IntN(12) {
	case 0, 1:
		_ = w.burst(ctx, index, s, borrowingBurst, h.next)
		return false // The holder crashes, and does not release its lease.
	case 2:
		const silence = horizon * 3 / 2
		clock.Sleep(w.stopped, silence)
		// In half the cases the monotonic clock misses the sleep, so the holder wakes
		// up believing that its lease still runs.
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

// next mints one ID. It extends the lease at most once, and waits if the minter says
// to.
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

// release gives up the lease, if there is one, and tells the cluster the last tick
// used.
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

// staleRequests holds recent renewals and releases of earlier holders, to be delivered
// again as a slow network might.
type staleRequests struct {
	renewals []*idraftv1.RenewLeaseRequest
	releases []*idraftv1.ReleaseLeaseRequest
}

// appendBounded appends item, and drops the oldest items beyond maxStaleRequests.
func appendBounded[T any](list []T, item T) []T {
	return append(list[max(0, len(list)+1-maxStaleRequests):], item)
}

// resend sometimes repeats one stale request. It ignores the reply: if the cluster
// wrongly obeys, the harm shows in the IDs of later holders.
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
