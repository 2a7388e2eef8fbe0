package alloc

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func (l testLeader) createSnowflake(workers ids.Worker) {
	layout, err := ids.NewLayout("twitter", 0, time.Unix(0, 0))
	must.Succeed(l.t, err)
	def := ids.DefineSnowflake("snowflake", layout)
	def.Snowflake.LastWorker = workers - 1
	l.create(def)
}

func TestSharesRaiseTheVersionOnlyWhenWorkersRunShort(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.createSnowflake(64)
		ctx := WithOwner(t.Context(), fsm.Anonymous)
		_, err := l.List(ctx, ListRequest{Sequence: "gapless", Count: 1, Key: "key"})
		must.Succeed(t, err)
		for range 56 {
			_, err := l.Acquire(ctx, "snowflake", "", "")
			must.Succeed(t, err)
		}
		if version := l.leadership.State().Meta().Version; version != fsm.FirstVersion {
			t.Errorf("ordinary use has led to version %d", version)
		}
		if _, err := l.Acquire(ctx, "snowflake", "", ""); !errors.Is(err, ids.ErrLimit) {
			t.Errorf("a lease beyond the default share gives %v", err)
		}
		// The leader's own lease is not the caller's.
		_, err = l.List(ctx, ListRequest{Sequence: "snowflake", Count: 1})
		must.Succeed(t, err)
	})
}

func TestBurstOfLeasesDoesNotOutrunTheDefaultShare(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.createSnowflake(64)
		var granted atomic.Int64
		var calls sync.WaitGroup
		for range 128 {
			calls.Go(func() {
				if _, err := l.Acquire(WithOwner(t.Context(), fsm.Anonymous), "snowflake", "", ""); err == nil {
					granted.Add(1)
				}
			})
		}
		calls.Wait()
		if granted.Load() != 56 || l.acquiring.Load() != 0 {
			t.Errorf("%d leases were granted, want 56, and %d still count as asked for", granted.Load(), l.acquiring.Load())
		}
	})
}
