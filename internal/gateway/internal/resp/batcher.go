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

// lastMoments is how long before its deadline a pipeline counts as out of time. A node that
// finds no leader says so up to 100 ms early.
const lastMoments = 200 * time.Millisecond

var (
	errIncomplete    = errors.New("the cluster's reply is incomplete")
	errNotContiguous = errors.New("the sequence's IDs are not contiguous, so INCRBY cannot take several: pipeline INCR")
)

// pipeline is the consecutive INCRs of one connection, at most ids.MaxBatch of them.
type pipeline struct {
	// caller carries the client's token and address to the backend.
	caller   context.Context
	token    string
	deadline time.Time
	requests []*idraftv1.RangeRequest
	// results has one entry for each request, once submit has returned.
	results []result
	// done tells a queued pipeline how the call that it shared has ended.
	done chan error
}

// outOfTime reports whether too little of p's time is left for another call.
func (p *pipeline) outOfTime() bool { return time.Until(p.deadline) < lastMoments }

// result is the reply to one INCR: the last ID of its range, or an error.
type result struct {
	last int64
	err  error
}

// queueKey is what pipelines must have in common to share a call. A call has only one
// token. The sequence and its series are part of the key so that one which is denied, or
// which an agent must fetch from the cluster, delays no other.
type queueKey struct {
	token string
	counterID
}

// counterID names a sequence, or one of its series. All spellings of a dated key have the same.
type counterID struct{ sequence, scope, date string }

func counterOf(req *idraftv1.RangeRequest) counterID {
	return counterID{req.GetSequence(), req.GetSeries().GetScope(), req.GetSeries().GetDate()}
}

// excludes reports whether req keeps its pipeline out of the key's queue. That is so for
// another counter, and also for a range too long for an agent's runway: during an
// outage it would block the requests that the runway can serve.
func (key queueKey) excludes(req *idraftv1.RangeRequest) bool {
	return counterOf(req) != key.counterID || req.GetCount() > backend.MaxRunwayRange
}

// batcher sends the pipelines of different connections in shared Batch calls, with a
// request for each INCR. Each queue has at most one call in flight. A pipeline that finds
// its queue idle is sent at once, and those that arrive meanwhile share the next call. None
// joins a call that has already been sent, so an ID is always granted after its command was
// read.
//
// A request that is refused fails alone, in its own result. So a call that fails as a
// whole, as when the node is overloaded, is the answer to all its requests, and is not
// repeated.
type batcher struct {
	service idraftv1.IDServiceClient

	mu sync.Mutex
	// queues holds the waiting pipelines. A key is present, perhaps with an empty queue,
	// exactly while it has a call in flight.
	queues map[queueKey][]*pipeline
}

// submit runs the requests of p, and returns when p.results is filled in.
func (b *batcher) submit(p *pipeline) {
	p.results = slices.Grow(p.results[:0], len(p.requests))[:len(p.requests)]
	key := queueKey{p.token, counterOf(p.requests[0])}
	if slices.ContainsFunc(p.requests, key.excludes) {
		b.callAlone(p, p.requests, p.results)
		return
	}
	b.mu.Lock()
	queue, busy := b.queues[key]
	if busy {
		queue = append(queue, p)
	}
	b.queues[key] = queue
	b.mu.Unlock()

	if !busy {
		b.callAlone(p, p.requests, p.results)
		// Another goroutine serves those that queued up meanwhile, so that this connection
		// can send its replies.
		if pipelines := b.nextBatch(key); pipelines != nil {
			go b.drain(key, pipelines)
		}
	} else if err := <-p.done; err != nil {
		failResults(p.results, err)
	}
}

// nextBatch removes as many pipelines from the front of a queue as fit in one call, and
// returns them. If the queue is empty, it marks it as idle and returns nil.
func (b *batcher) nextBatch(key queueKey) []*pipeline {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := b.queues[key]
	if len(queue) == 0 {
		delete(b.queues, key)
		return nil
	}
	n := 0
	for total := 0; n < len(queue) && total+len(queue[n].requests) <= ids.MaxBatch; n++ {
		total += len(queue[n].requests)
	}
	b.queues[key] = queue[n:]
	return queue[:n]
}

// drain makes one shared call after another, starting with pipelines, until the queue is
// empty. Each call has the context and the deadline of its first pipeline. If it fails
// because that pipeline has run out of time, those that have not go back to the front of
// the queue. A failed call delivers no ID, so that can at worst leave a gap.
func (b *batcher) drain(key queueKey, pipelines []*pipeline) {
	for ; pipelines != nil; pipelines = b.nextBatch(key) {
		requests := make([]*idraftv1.RangeRequest, 0, len(pipelines))
		for _, p := range pipelines {
			requests = append(requests, p.requests...)
		}
		replies, err := b.call(pipelines[0], requests)
		timedOut := err != nil && pipelines[0].outOfTime()
		var again []*pipeline
		for _, p := range pipelines {
			if timedOut && !p.outOfTime() {
				again = append(again, p)
				continue
			}
			if err == nil {
				storeResults(p.results, replies)
				replies = replies[len(p.results):]
			}
			p.done <- err
		}
		if again != nil {
			b.mu.Lock()
			b.queues[key] = append(again, b.queues[key]...)
			b.mu.Unlock()
		}
	}
}

// callAlone sends some requests of p in a call that no other pipeline shares, and fills
// in their results.
func (b *batcher) callAlone(p *pipeline, requests []*idraftv1.RangeRequest, results []result) {
	if replies, err := b.call(p, requests); err != nil {
		failResults(results, err)
	} else {
		storeResults(results, replies)
	}
}

// call makes one Batch call as p's caller, and returns one reply for each request.
func (b *batcher) call(p *pipeline, requests []*idraftv1.RangeRequest) ([]*idraftv1.RangeResult, error) {
	ctx, cancel := context.WithDeadline(p.caller, p.deadline)
	defer cancel()
	reply, err := b.service.Batch(ctx, &idraftv1.BatchRequest{Requests: requests, RefuseIndividually: true})
	if err == nil && len(reply.GetResults()) != len(requests) {
		err = errIncomplete
	}
	return reply.GetResults(), err
}

func failResults(results []result, err error) {
	for i := range results {
		results[i] = result{err: err}
	}
}

// storeResults fills in results from the first len(results) replies.
func storeResults(results []result, replies []*idraftv1.RangeResult) {
	for i := range results {
		granted, err := replies[i].GetRange(), replies[i].GetError().AsError()
		if err == nil && granted.GetCount() < 1 {
			err = errIncomplete
		}
		// INCRBY was allowed by a cached definition, which an unused sequence may have lost since.
		if err == nil && granted.GetCount() > 1 && granted.GetIncrement() != 1 {
			err = errNotContiguous
		}
		results[i] = result{granted.GetFirst() + (granted.GetCount()-1)*granted.GetIncrement(), err}
	}
}
