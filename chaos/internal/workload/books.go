package workload

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// books holds, for each series of a sequence, the number after all that callers have received or
// advanced to. It is safe for concurrent use.
type books struct {
	mu    sync.Mutex
	above map[ids.Series]int64
}

func (b *books) note(series ids.Series, next int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.above == nil {
		b.above = map[ids.Series]int64{}
	}
	b.above[series] = max(b.above[series], next)
}

func (b *books) next(series ids.Series) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.above[series]
}

func (b *books) all() map[ids.Series]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.above)
}

// ReleaseSeries ends the hold that every recovery puts on gapless sequences with series, as an admin
// would: it advances the series that are behind the books, and then releases the rest. The cluster
// that was lost must have stopped answering. After an error it may be called again.
func (w *Workload) ReleaseSeries(ctx context.Context) error {
	for _, s := range w.withRole(serial) {
		if s.Mode != ids.Gapless {
			continue
		}
		if err := w.releaseSeries(ctx, s); err != nil {
			return fmt.Errorf("end the hold on %q: %w", s.Name, err)
		}
	}
	return nil
}

func (w *Workload) releaseSeries(ctx context.Context, s *sequence) error {
	admin := idraftv1.NewAdminServiceClient(w.admin.Conn())
	// A run has fewer series than one page holds.
	list, err := admin.ListSeries(ctx, &idraftv1.ListSeriesRequest{Name: s.Name})
	if err != nil {
		return err
	}
	behind := s.books.all()
	for _, known := range list.GetSeries() {
		period, err := parsePeriod(known.GetPeriod())
		if err != nil {
			return err
		}
		if series := (ids.Series{Scope: known.GetScope(), Period: period}); s.Value(ids.Position(known.GetMark())) >= behind[series] {
			delete(behind, series)
		}
	}
	for series, next := range behind {
		// A closed period needs no number, and one that only a wrong clock has reached takes none.
		if err := w.advanceSeries(ctx, s, series, next); err != nil && seriesOutcome(err) == 0 {
			return err
		}
	}
	return w.change(history.Release, s, 0, func(admin idraftv1.AdminServiceClient) error {
		_, err := admin.ReleaseSequence(ctx, &idraftv1.ReleaseSequenceRequest{Name: s.Name})
		return err
	})
}
