package resp

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var errIncomplete = errors.New("the cluster's reply is incomplete")

// run is the consecutive INCRs of one connection, at most ids.MaxBatch.
type run struct {
	caller   context.Context
	token    string
	deadline time.Time
	requests []*idraftv1.RangeRequest
	results  []result
	// done tells a waiting run how the call that it shared has ended.
	done chan error
}

type result struct {
	last int64
	err  error
}

// lane is what runs must have in common to share a call. The sequence is part of
// it so that one which is denied, or which an agent must wait for, delays no other.
type lane struct{ token, sequence string }

// excludes also keeps out what an agent cannot answer in an outage.
func (l lane) excludes(req *idraftv1.RangeRequest) bool {
	return req.GetSequence() != l.sequence || req.GetCount() > backend.MaxHeldRange
}

// batcher keeps one call in flight on each lane. Runs that arrive meanwhile form
// the next, so an ID is always granted after its command was read.
type batcher struct {
	service idraftv1.IDServiceClient

	mu sync.Mutex
	// waiting has an entry for each lane with a call in flight.
	waiting map[lane][]*run
}

// take fills in r.results.
func (b *batcher) take(r *run) {
	r.results = slices.Grow(r.results[:0], len(r.requests))[:len(r.requests)]
	l := lane{r.token, r.requests[0].GetSequence()}
	if slices.ContainsFunc(r.requests, l.excludes) {
		b.alone(r, r.requests, r.results)
		return
	}
	b.mu.Lock()
	queue, busy := b.waiting[l]
	if busy {
		queue = append(queue, r)
	}
	b.waiting[l] = queue
	b.mu.Unlock()

	if !busy {
		b.alone(r, r.requests, r.results)
		if runs := b.next(l); runs != nil {
			go b.drain(l, runs)
		}
	} else if err := <-r.done; err != nil {
		// The cause may be another run's count, or its earlier deadline.
		b.alone(r, r.requests, r.results)
	}
}

// next returns the runs for a lane's next call, or frees the lane.
func (b *batcher) next(l lane) []*run {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := b.waiting[l]
	if len(queue) == 0 {
		delete(b.waiting, l)
		return nil
	}
	n := 0
	for total := 0; n < len(queue) && total+len(queue[n].requests) <= ids.MaxBatch; n++ {
		total += len(queue[n].requests)
	}
	b.waiting[l] = queue[n:]
	return queue[:n]
}

func (b *batcher) drain(l lane, runs []*run) {
	for ; runs != nil; runs = b.next(l) {
		requests := make([]*idraftv1.RangeRequest, 0, len(runs))
		for _, r := range runs {
			requests = append(requests, r.requests...)
		}
		answers, err := b.call(runs[0], requests)
		for _, r := range runs {
			if err == nil {
				record(r.results, answers)
				answers = answers[len(r.results):]
			}
			r.done <- err
		}
	}
}

// alone makes a call for part of one run. A request that is denied or over the
// rate fails the whole call and takes nothing, so the halves are tried in turn.
func (b *batcher) alone(r *run, requests []*idraftv1.RangeRequest, results []result) {
	answers, err := b.call(r, requests)
	switch half := len(requests) / 2; {
	case err == nil:
		record(results, answers)
	case half > 0 && (errors.Is(err, ids.ErrDenied) || errors.Is(err, ids.ErrLimit) || errors.Is(err, ids.ErrInvalid)):
		b.alone(r, requests[:half], results[:half])
		b.alone(r, requests[half:], results[half:])
	default:
		for i := range results {
			results[i] = result{err: err}
		}
	}
}

func (b *batcher) call(r *run, requests []*idraftv1.RangeRequest) ([]*idraftv1.RangeResult, error) {
	ctx, cancel := context.WithDeadline(r.caller, r.deadline)
	defer cancel()
	reply, err := b.service.Batch(ctx, &idraftv1.BatchRequest{Requests: requests})
	if err == nil && len(reply.GetResults()) != len(requests) {
		err = errIncomplete
	}
	return reply.GetResults(), err
}

func record(results []result, answers []*idraftv1.RangeResult) {
	for i := range results {
		granted, err := answers[i].GetRange(), answers[i].GetError().AsError()
		if err == nil && granted.GetCount() < 1 {
			err = errIncomplete
		}
		results[i] = result{granted.GetFirst() + (granted.GetCount()-1)*granted.GetIncrement(), err}
	}
}
