package workload

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// CreateLate creates the sequences that a drill's backup must not know.
func (w *Workload) CreateLate(ctx context.Context) error {
	for _, mode := range modes {
		if err := w.create(ctx, w.find(mode, late)); err != nil {
			return err
		}
	}
	return nil
}

// ExpectRestore holds back the admin and the callers of late sequences until
// resume is called. All other callers go on through the disaster.
func (w *Workload) ExpectRestore() (resume func()) {
	floor := func(on bool) {
		for _, s := range w.ofKind(ids.Snowflake) {
			s.floored.Store(on)
		}
	}
	w.restoring.Lock()
	floor(true)
	return func() {
		w.restoring.Unlock()
		time.AfterFunc(3*horizon, func() { floor(false) })
	}
}

// Redo repeats what a restored backup has missed, as a careful operator would,
// and lifts the guard.
func (w *Workload) Redo(ctx context.Context, skip int64) error {
	for _, mode := range modes {
		// The start stays as it was, since clients count from it.
		s := w.find(mode, late)
		err := w.change(history.Create, s, 0, func(admin idraftv1.AdminServiceClient) error {
			_, err := admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(s.Definition), RequestId: rand.Text()})
			return err
		})
		if err == nil {
			err = w.advance(ctx, s, s.latest.Load()+min(skip, s.Max-s.latest.Load()))
		}
		if err != nil {
			return fmt.Errorf("create %q again: %w", s.Name, err)
		}
	}
	if _, err := idraftv1.NewAdminServiceClient(w.admin.Conn()).LiftGuard(ctx, new(idraftv1.LiftGuardRequest)); err != nil {
		return fmt.Errorf("lift the guard: %w", err)
	}
	for _, mode := range modes {
		// The backup may have caught it deleted.
		s := w.find(mode, churned)
		err := w.create(ctx, s)
		if err == nil {
			err = w.advance(ctx, s, s.advanced.Load())
		}
		if err != nil {
			return fmt.Errorf("advance %q again: %w", s.Name, err)
		}
	}
	return nil
}
