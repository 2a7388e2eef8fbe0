package resp

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// slowCounter takes a second a call, and fails one that asks for over 100 IDs at once.
type slowCounter struct {
	idraftv1.IDServiceClient
	calls chan int
}

func (s slowCounter) Batch(_ context.Context, req *idraftv1.BatchRequest, _ ...grpc.CallOption) (*idraftv1.BatchResponse, error) {
	s.calls <- len(req.GetRequests())
	<-time.After(time.Second)
	reply := new(idraftv1.BatchResponse)
	for _, r := range req.GetRequests() {
		if r.GetCount() > 100 {
			return nil, ids.ErrLimit
		}
		reply.Results = append(reply.Results, &idraftv1.RangeResult{Range: &idraftv1.Range{First: 1, Count: r.GetCount(), Increment: 1}})
	}
	return reply, nil
}

func TestRunsShareTheNextCallButNotItsFailure(t *testing.T) {
	for _, test := range []struct {
		counts []int64
		calls  []int
	}{
		{[]int64{1, 2, 3, 4}, []int{1, 3}},
		{[]int64{1, 2, 101, 4}, []int{1, 3, 1, 1, 1}},
		{[]int64{5000, 2, 3, 4}, []int{1, 1, 2}}, // the first holds up nobody
	} {
		synctest.Test(t, func(t *testing.T) {
			service := slowCounter{calls: make(chan int, 10)}
			b := batcher{service: service, waiting: make(map[lane][]*run)}
			for _, count := range test.counts {
				go func() {
					r := &run{caller: t.Context(), done: make(chan error, 1), requests: []*idraftv1.RangeRequest{{Count: &count}}}
					b.take(r)
					if got := r.results[0]; count <= 100 && got != (result{last: count}) || count > 100 && !errors.Is(got.err, ids.ErrLimit) {
						t.Errorf("count %d got %v", count, got)
					}
				}()
				synctest.Wait()
			}
			<-time.After(time.Minute)
			var calls []int
			for len(service.calls) > 0 {
				calls = append(calls, <-service.calls)
			}
			b.mu.Lock()
			defer b.mu.Unlock()
			if !slices.Equal(calls, test.calls) || len(b.waiting) != 0 {
				t.Errorf("calls of sizes %v, want %v; %d lanes left", calls, test.calls, len(b.waiting))
			}
		})
	}
}
