package resp

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// slowCounter takes a second for each call, or fails if less than that is left. It refuses
// a request for over 100 IDs as a node does, and a call with one for 13 as if overloaded.
type slowCounter struct {
	idraftv1.IDServiceClient
	calls chan int
}

func (s slowCounter) Batch(ctx context.Context, req *idraftv1.BatchRequest, _ ...grpc.CallOption) (*idraftv1.BatchResponse, error) {
	s.calls <- len(req.GetRequests())
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
		return nil, ids.ErrUnavailable
	}
	reply := new(idraftv1.BatchResponse)
	for _, r := range req.GetRequests() {
		answer := &idraftv1.RangeResult{Range: &idraftv1.Range{First: 1, Count: r.GetCount(), Increment: 1}}
		switch {
		case r.GetCount() == 13, r.GetCount() > 100 && !req.GetRefuseIndividually():
			return nil, ids.ErrLimit
		case r.GetCount() > 100:
			answer = &idraftv1.RangeResult{Error: idraftv1.NewError(ids.ErrLimit)}
		}
		reply.Results = append(reply.Results, answer)
	}
	return reply, nil
}

// sizes returns how many requests each call so far had.
func (s slowCounter) sizes() (sizes []int) {
	for len(s.calls) > 0 {
		sizes = append(sizes, <-s.calls)
	}
	return sizes
}

func TestPipelinesShareTheNextCallButNotARefusal(t *testing.T) {
	for _, test := range []struct {
		counts []int64
		calls  []int
	}{
		{[]int64{1, 2, 3, 4}, []int{1, 3}},
		{[]int64{1, 2, 101, 4}, []int{1, 3}},
		{[]int64{5000, 2, 3, 4}, []int{1, 1, 2}}, // the first is too large to share a call, so nobody queues behind it
	} {
		synctest.Test(t, func(t *testing.T) {
			service := slowCounter{calls: make(chan int, 10)}
			b := batcher{service: service, queues: make(map[queueKey][]*pipeline)}
			for _, count := range test.counts {
				go func() {
					p := &pipeline{caller: t.Context(), wake: make(chan wakeReason, 1), requests: []*idraftv1.RangeRequest{{Count: &count}}}
					p.deadline = time.Now().Add(time.Minute)
					b.submit(p)
					if got := p.results[0]; count <= 100 && got != (result{last: count}) || count > 100 && !errors.Is(got.err, ids.ErrLimit) {
						t.Errorf("count %d got %v", count, got)
					}
				}()
				synctest.Wait()
			}
			<-time.After(time.Minute)
			calls := service.sizes()
			b.mu.Lock()
			defer b.mu.Unlock()
			if !slices.Equal(calls, test.calls) || len(b.queues) != 0 {
				t.Errorf("calls of sizes %v, want %v; %d queues left", calls, test.calls, len(b.queues))
			}
		})
	}
}

// submitInTurn submits each pipeline once the one before it is blocked, and returns when
// all are answered.
func submitInTurn(t *testing.T, service idraftv1.IDServiceClient, pipelines ...*pipeline) {
	b := batcher{service: service, queues: make(map[queueKey][]*pipeline)}
	var submitting sync.WaitGroup
	for _, p := range pipelines {
		p.caller, p.wake = t.Context(), make(chan wakeReason, 1)
		submitting.Go(func() { b.submit(p) })
		synctest.Wait()
	}
	submitting.Wait()
}

func incrs(token string, n int) *pipeline {
	return &pipeline{token: token, deadline: time.Now().Add(time.Minute), requests: slices.Repeat([]*idraftv1.RangeRequest{{Count: new(int64(1))}}, n)}
}

func TestCallIsSharedOnlyWithinOneTokenAndOneBatch(t *testing.T) {
	for name, test := range map[string]struct {
		pipelines []*pipeline
		calls     []int
	}{
		"two tokens":    {[]*pipeline{incrs("a", 1), incrs("a", 2), incrs("b", 4)}, []int{1, 4, 2}},
		"a whole batch": {[]*pipeline{incrs("a", 1), incrs("a", ids.MaxBatch-2), incrs("a", 2)}, []int{1, ids.MaxBatch}},
		"over a batch":  {[]*pipeline{incrs("a", 1), incrs("a", ids.MaxBatch-2), incrs("a", 3)}, []int{1, ids.MaxBatch - 2, 3}},
	} {
		synctest.Test(t, func(t *testing.T) {
			service := slowCounter{calls: make(chan int, 10)}
			submitInTurn(t, service, test.pipelines...)
			if calls := service.sizes(); !slices.Equal(calls, test.calls) {
				t.Errorf("%s: calls of sizes %v, want %v", name, calls, test.calls)
			}
		})
	}
}

func TestCallRefusedForOverloadIsNotSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := slowCounter{calls: make(chan int, 100)}
		pipelines := []*pipeline{incrs("", 4), incrs("", 4), incrs("", 4)}
		for _, p := range pipelines[:2] {
			p.requests[1] = &idraftv1.RangeRequest{Count: new(int64(13))}
		}
		submitInTurn(t, service, pipelines...)
		for i, p := range pipelines {
			if slices.ContainsFunc(p.results, func(r result) bool { return !errors.Is(r.err, ids.ErrLimit) }) {
				t.Errorf("pipeline %d got %v", i, p.results)
			}
		}
		if calls := service.sizes(); !slices.Equal(calls, []int{4, 8}) {
			t.Errorf("calls of sizes %v", calls)
		}
	})
}

func TestPipelinesWithTimeLeftOutliveTheDeadlineOfASharedCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := slowCounter{calls: make(chan int, 10)}
		hurried, patient := incrs("", 1), []*pipeline{incrs("", 2), incrs("", 3)}
		hurried.deadline = time.Now().Add(1500 * time.Millisecond)
		submitInTurn(t, service, incrs("", 1), hurried, patient[0], patient[1])
		if !errors.Is(hurried.results[0].err, ids.ErrUnavailable) || patient[0].results[1].last != 1 || patient[1].results[2].last != 1 {
			t.Errorf("got %v, %v and %v", hurried.results, patient[0].results, patient[1].results)
		}
		if calls := service.sizes(); !slices.Equal(calls, []int{1, 6, 5}) {
			t.Errorf("calls of sizes %v", calls)
		}
	})
}

// fixedReply gives the same results to every call.
type fixedReply struct {
	idraftv1.IDServiceClient
	results []*idraftv1.RangeResult
}

func (s fixedReply) Batch(context.Context, *idraftv1.BatchRequest, ...grpc.CallOption) (*idraftv1.BatchResponse, error) {
	return &idraftv1.BatchResponse{Results: s.results}, nil
}

func TestIncompleteReplyGivesNoID(t *testing.T) {
	sound := &idraftv1.RangeResult{Range: &idraftv1.Range{First: 1, Count: 1, Increment: 1}}
	for name, results := range map[string][]*idraftv1.RangeResult{"no result": nil, "extra result": {sound, sound}, "empty result": {{}}} {
		synctest.Test(t, func(t *testing.T) {
			p := incrs("", 1)
			submitInTurn(t, fixedReply{results: results}, p)
			if got := p.results[0]; !errors.Is(got.err, errIncomplete) {
				t.Errorf("%s: got %v", name, got)
			}
		})
	}
}

func TestIncrByNeverReportsARangeWithGaps(t *testing.T) {
	results := make([]result, 2)
	storeResults(results, []*idraftv1.RangeResult{
		{Range: &idraftv1.Range{First: 10, Count: 1, Increment: 5}},
		{Range: &idraftv1.Range{First: 15, Count: 3, Increment: 5}},
	})
	if results[0] != (result{last: 10}) || results[1].err == nil {
		t.Errorf("got %v", results)
	}
}
