package resp

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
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
	// wake ends the wait of a queued pipeline. It has room for one value.
	wake chan wakeReason
}

type wakeReason int

const (
	// answered means that another pipeline's call has filled in the results.
	answered wakeReason = iota
	// hasTurn means that the pipeline must make its queue's next call.
	hasTurn
)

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
// its queue idle has the turn, and makes the call. Those that arrive during it share the next, and
// the turn passes to the first of them. None joins a call that has already been sent, so an ID is
// always granted after its command was read.
//
// A request that is refused fails alone, in its own result. So a call that fails as a
// whole, as when the node is overloaded, is the answer to all its requests, and is not
// repeated.
type batcher struct {
	service idraftv1.IDServiceClient
	// shared is whether the latest call was for several pipelines.
	shared atomic.Bool

	mu sync.Mutex
	// queues holds the waiting pipelines. A key is present, perhaps with an empty queue,
	// exactly while one of its pipelines has the turn to call.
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
	if first := b.enqueue(key, p); !first && <-p.wake == answered {
		return
	}
	// A busy server has other connections whose commands have just arrived. Let them join.
	if b.shared.Load() {
		runtime.Gosched()
	}
	again := b.callTogether(b.nextBatch(key))
	b.passTurn(key, again)
}

// enqueue adds p to a queue, and reports whether that was idle, which gives p the turn.
func (b *batcher) enqueue(key queueKey, p *pipeline) (first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue, busy := b.queues[key]
	b.queues[key] = append(queue, p)
	return !busy
}

// nextBatch removes as many pipelines from the front of a queue as fit in one call, and
// returns them. The first is the one that has the turn.
func (b *batcher) nextBatch(key queueKey) []*pipeline {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := b.queues[key]
	n := 0
	for total := 0; n < len(queue) && total+len(queue[n].requests) <= ids.MaxBatch; n++ {
		total += len(queue[n].requests)
	}
	b.queues[key] = queue[n:]
	return queue[:n]
}

// callTogether makes one call for all pipelines, with the context and the deadline of the first,
// and wakes the others that it has answered. If the call fails because the first has run out of
// time, it returns those that have not. A failed call delivers no ID, so that trying them again
// can at worst leave a gap.
func (b *batcher) callTogether(pipelines []*pipeline) (again []*pipeline) {
	b.shared.Store(len(pipelines) > 1)
	requests := make([]*idraftv1.RangeRequest, 0, len(pipelines))
	for _, p := range pipelines {
		requests = append(requests, p.requests...)
	}
	first := pipelines[0]
	replies, err := b.call(first, requests)
	timedOut := err != nil && first.outOfTime()
	for _, p := range pipelines {
		switch {
		case timedOut && !p.outOfTime():
			again = append(again, p)
			continue
		case err != nil:
			failResults(p.results, err)
		default:
			storeResults(p.results, replies)
			replies = replies[len(p.results):]
		}
		if p != first {
			p.wake <- answered
		}
	}
	return again
}

// passTurn puts again at the front of a queue, and gives the turn to the queue's first pipeline.
// If there is none, it marks the queue as idle.
func (b *batcher) passTurn(key queueKey, again []*pipeline) {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := slices.Insert(b.queues[key], 0, again...)
	if len(queue) == 0 {
		delete(b.queues, key)
		return
	}
	b.queues[key] = queue
	queue[0].wake <- hasTurn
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
