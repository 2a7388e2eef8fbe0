package workload

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// Finish takes an ID of every sequence through each node, and then retries the
// request keys that still have no answer. nodes names the endpoints, in their
// order. The cluster should be healed, and the load stopped. The states that Finish
// returns have no StateHash yet.
func (w *Workload) Finish(ctx context.Context, nodes []string) []history.FinalState {
	states := make([]history.FinalState, len(nodes))
	var taking sync.WaitGroup
	for i, node := range nodes {
		taking.Go(func() {
			err := w.takeThroughNode(ctx, i)
			states[i] = history.FinalState{Node: node, Served: err == nil}
			if err != nil {
				states[i].Problem = err.Error()
			}
		})
	}
	taking.Wait()
	if slices.ContainsFunc(states, func(s history.FinalState) bool { return s.Served }) {
		w.retryOpenRequests(ctx)
	}
	return states
}

// retryOpenRequests retries every request key that has no answer yet.
func (w *Workload) retryOpenRequests(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, longTimeout)
	defer cancel()
	for _, s := range w.sequences {
		for ctx.Err() == nil {
			req, ok := s.requests.popOpen()
			if !ok {
				break
			}
			_ = w.takeOrRevive(ctx, w.admin, s, req)
		}
	}
}

// takeThroughNode takes an ID of every sequence through the i-th endpoint. It retries
// until longTimeout has passed.
func (w *Workload) takeThroughNode(ctx context.Context, i int) error {
	ctx, cancel := context.WithTimeout(ctx, longTimeout)
	defer cancel()
	for _, s := range w.sequences {
		req := request{count: 1}
		if s.Mode == ids.Gapless {
			req.key = w.keys.Add(1)
		}
		if s.Scoped {
			req.scope = 1
		}
		for {
			err := w.takeOnce(ctx, w.stubs[i], s, req)
			if err == nil {
				break
			}
			if ctx.Err() != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Workload) takeOnce(ctx context.Context, c *connection, s *sequence, req request) error {
	if s.Kind == ids.Counter && s.role != sharded {
		return w.takeOrRevive(ctx, c, s, req)
	}
	err := w.list(ctx, c, s, req.count, 0)
	// Clock faults may have left the workers, or this node's minter, in the future.
	// These two refusals are then correct, and count as service.
	if s.Kind == ids.Snowflake && (errors.Is(err, ids.ErrLimit) || errors.Is(err, ids.ErrClock)) {
		return nil
	}
	if err != nil {
		clock.Sleep(ctx, 50*time.Millisecond)
	}
	return err
}

// takeOrRevive takes a range, and creates the sequence again if it is missing. A
// deletion may take effect long after it was sent.
func (w *Workload) takeOrRevive(ctx context.Context, c *connection, s *sequence, req request) error {
	var err error
	if req.date = 0; s.HasSeries() {
		err = w.draw(ctx, issueViaStub(c), s, req)
	} else {
		err = w.take(ctx, viaStub(c), s, req)
	}
	// A lasting sequence is not created again, since that would hide its loss.
	if errors.Is(err, ids.ErrNotFound) && !s.lasting() {
		_ = w.create(ctx, s)
	} else if err != nil {
		clock.Sleep(ctx, 50*time.Millisecond)
	}
	return err
}
