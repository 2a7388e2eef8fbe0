package workload

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Archive fits the sequences to a cluster with an archive.
type Archive struct {
	// MaxRange is that of the counters, and so the least by which their ceilings lie ahead.
	// The scrambled sequence, which is used less, gets a tenth. It must be at least 300.
	MaxRange int64
	// Headroom is the archive's setting.
	Headroom time.Duration
}

// manyWorkers is so many that a ceiling covers only some, and a recovered cluster can lease
// the others at once.
const manyWorkers = 64

// fit lowers the max ranges, so that the load reaches the ceilings, and gives one Snowflake
// sequence many workers. With recovers, gapless sequences may be held.
func (a *Archive) fit(sequences []*sequence, recovers bool) {
	for _, s := range sequences {
		switch {
		case s.Kind == ids.Counter:
			s.MaxRange, s.mayBeHeld = a.MaxRange, recovers && s.Mode == ids.Gapless && !s.HasSeries()
		case s.Kind == ids.Scrambled:
			s.MaxRange = a.MaxRange / 10
		case s.Snowflake.ClockPolicy == ids.ClockWait:
			s.Snowflake.LastWorker = manyWorkers - 1
		}
	}
}

// Cover is about how far ahead the ceilings of Snowflake workers lie, at most. For so long
// an old site may lease them, and the recovered one may not. The cluster adds 15 seconds to
// the headroom for a lease, and also an interval and some slack.
func (a *Archive) Cover() time.Duration { return a.Headroom*9/8 + 16*time.Second }

// takesOver reports whether the cluster will be recovered from its archive.
func (c *Config) takesOver() bool { return c.Drill && c.Archive != nil }

// AddStandby starts the same load on a second site, which has been restored from the archive
// of the first. The two loads share their sequences, their request keys and their history.
// The second one expects the hold.
func (w *Workload) AddStandby(ctx context.Context, nodes client.Config, fronts []Fronts) (*Workload, error) {
	cfg := w.cfg
	cfg.Client, cfg.Fronts, cfg.Seed = nodes, fronts, ^cfg.Seed
	standby, ctx := newWorkload(ctx, cfg, w.shared)
	standby.standby = true
	standby.ExpectHold()
	err := standby.connectStubs()
	if err == nil {
		err = standby.startCallers(ctx)
	}
	if err != nil {
		standby.Close()
		return nil, err
	}
	w.moveToUncoveredWorkers(ctx)
	standby.moveToUncoveredWorkers(ctx)
	return standby, nil
}

// moveToUncoveredWorkers gives one Snowflake sequence workers that no record has covered yet.
// If both sites do so, only the standby can cover them, and the old site must lease none.
func (w *Workload) moveToUncoveredWorkers(ctx context.Context) {
	for _, s := range w.ofKind(ids.Snowflake) {
		if count := int64(s.Snowflake.LastWorker) + 1; s.Snowflake.ClockPolicy == ids.ClockBits {
			w.callers.Go(func() { _ = w.setWorkers(ctx, s, count, count) }) // a fault may prevent it
		}
	}
}

// ExpectHold stops the changes to gapless sequences until [Workload.ReleaseHolds] has
// succeeded, since any advance would end a hold.
func (w *Workload) ExpectHold() { w.changingGapless <- struct{}{} }

// ReleaseHolds advances each held sequence to the next ID by the books, as an admin would.
// The books are all that the callers have received and advanced to, so the cluster that was
// lost must have stopped answering. After an error it may be called again.
func (w *Workload) ReleaseHolds(ctx context.Context) error {
	for _, s := range w.sequences {
		if s.Mode != ids.Gapless || s.HasSeries() {
			continue
		}
		if err := w.releaseHold(ctx, s); err != nil {
			return fmt.Errorf("end the hold on %q: %w", s.Name, err)
		}
	}
	if err := w.ReleaseSeries(ctx); err != nil {
		return err
	}
	<-w.changingGapless
	return nil
}

func (w *Workload) releaseHold(ctx context.Context, s *sequence) error {
	if !s.lasting() {
		// It may have been deleted at the time of the last record.
		if err := w.create(ctx, s); err != nil {
			return err
		}
	}
	reply, err := idraftv1.NewAdminServiceClient(w.admin.Conn()).GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: s.Name})
	if err != nil || !reply.GetSequence().GetHeld() {
		return err
	}
	// The cluster may know of grants whose answers no caller has received.
	recorded := s.Value(ids.Position(reply.GetSequence().GetMark()))
	return w.advance(ctx, s, max(s.aboveReceived.Load(), s.advanced.Load(), recorded))
}

// raise sets highest to value, unless it is higher.
func raise(highest *atomic.Int64, value int64) {
	for old := highest.Load(); old < value && !highest.CompareAndSwap(old, value); {
		old = highest.Load()
	}
}
