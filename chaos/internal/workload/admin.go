package workload

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	adminPace      = 200 * time.Millisecond
	hurriedRemoval = 5 * time.Second
)

// churn creates, advances, deletes and revives sequences under the load.
func (w *Workload) churn(ctx context.Context) {
	w.repeat(adminPace, func(random *mathrand.Rand) {
		w.restoring.RLock()
		defer w.restoring.RUnlock()
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		mode := anyOf(random, modes)
		s := w.find(mode, churned)
		if newcomer := w.find(mode, late); !w.cfg.Drill && !newcomer.created.Load() && w.cfg.Recorder.Now() > w.cfg.Duration/4 {
			_ = w.create(ctx, newcomer)
		}
		if random.IntN(3) == 0 {
			_ = w.remove(ctx, s)
			pause(ctx, time.Duration(random.Int64N(int64(50*time.Millisecond))))
		} else {
			// Below the IDs in use, inside the leader's window, or beyond it.
			_ = w.advance(ctx, s, max(0, s.latest.Load()+anyOf(random, []int64{-100, 50, 700, 10_000})))
		}
		_ = w.create(ctx, s)
	})
}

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
	s.advanced.Store(max(s.advanced.Load(), to)) // there is one admin
	return w.change(history.Advance, s, to, func(admin idraftv1.AdminServiceClient) error {
		_, err := admin.AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: s.Name, To: to})
		return err
	})
}

func (w *Workload) remove(ctx context.Context, s *sequence) error {
	return w.change(history.Delete, s, 0, func(admin idraftv1.AdminServiceClient) error {
		_, err := admin.DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: s.Name, RequestId: rand.Text()})
		return err
	})
}

// Remove stops the load and deletes the run's sequences, for a cluster that
// outlives it. The end of ctx does not prevent that, but cuts its patience.
func (w *Workload) Remove(ctx context.Context) error {
	w.Stop()
	removal, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		pause(removal, hurriedRemoval)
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
