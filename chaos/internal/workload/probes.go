package workload

import (
	"context"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Branch names an ordered sequence that is used on only one side of a rewind. No caller
// picks it.
type Branch role

const (
	// OldBranch is used after disks are copied, and before they are put back.
	OldBranch Branch = "old-branch"
	// NewBranch is used on members that were put back, and serve unaware of it.
	NewBranch Branch = "new-branch"
)

// branchLeap is far more than a resume skips. The rule advance then holds only if the
// resume has taken the mark from a member of that branch.
const branchLeap = 1 << 32

// Leap advances the sequence of a branch through the endpoints, even while the callers
// are held back.
func (w *Workload) Leap(ctx context.Context, b Branch, endpoints []string) error {
	c, err := w.connectDirectly(endpoints)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	s := w.find(ids.Ordered, role(b))
	to := s.advanced.Add(branchLeap)
	return w.change(history.Advance, s, to, func(idraftv1.AdminServiceClient) error {
		_, err := idraftv1.NewAdminServiceClient(c.Conn()).AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: s.Name, To: to})
		return err
	})
}

// TakeFromBranches takes an ID of each branch's sequence, to show where a resume has left
// its mark.
func (w *Workload) TakeFromBranches(ctx context.Context) error {
	for _, b := range []Branch{OldBranch, NewBranch} {
		if err := w.take(ctx, viaStub(w.admin), w.find(ids.Ordered, role(b)), request{count: 1}); err != nil {
			return err
		}
	}
	return nil
}

// ProbeFork keeps asking each endpoint for IDs of [NewBranch] until stop is called, even
// while the callers are held back.
func (w *Workload) ProbeFork(ctx context.Context, endpoints []string) (stop func()) {
	return w.probe(ctx, "the probe of a fork", endpoints, w.find(ids.Ordered, role(NewBranch)))
}

// ProbeCopies keeps asking each endpoint, at which a copy of a node runs, for IDs of a
// busy sequence until stop is called.
func (w *Workload) ProbeCopies(ctx context.Context, endpoints []string) (stop func()) {
	return w.probe(ctx, "the probe of a copy", endpoints, w.find(ids.Unique, busy))
}

// probe records only its successes, since these endpoints need never serve.
func (w *Workload) probe(ctx context.Context, name string, endpoints []string, s *sequence) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	index := w.registerCaller(name, false).index
	var probing sync.WaitGroup
	for _, endpoint := range endpoints {
		c, err := w.connectDirectly([]string{endpoint})
		if err != nil {
			continue // This cannot happen: the same settings have made clients before.
		}
		probing.Go(func() {
			defer func() { _ = c.Close() }()
			take := viaStub(&connection{Client: c}).take
			for clock.Sleep(ctx, pace) {
				call, cancel := context.WithTimeout(ctx, time.Second)
				op := history.Op{Call: history.Take, Outcome: history.OK, Client: index, Sequence: s.index, Start: w.cfg.Recorder.Now()}
				r, err := take(call, s.Name, "", maxCount)
				cancel()
				if err == nil {
					op.First, op.Count, op.End = r.First, r.Count, w.cfg.Recorder.Now()
					w.cfg.Recorder.Record(op)
				}
			}
		})
	}
	return func() {
		cancel()
		probing.Wait()
	}
}

func (w *Workload) connectDirectly(endpoints []string) (*client.Client, error) {
	cfg := w.direct
	cfg.Endpoints, cfg.PinEndpoints, cfg.Unbuffered = endpoints, true, true
	return client.New(cfg)
}
