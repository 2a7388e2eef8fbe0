package client

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// holdOneCall keeps one call in flight until proceed is closed, so that later ones
// queue.
func (n *fakeNode) holdOneCall(t *testing.T, s *Sequence) (result <-chan error, proceed chan<- struct{}) {
	arrived, proceed := n.holdMessages()
	result = nextAsync(t.Context(), s)
	<-arrived
	return result, proceed
}

func TestCallsQueuedDuringAMessageFormTheNextBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		c := connect(t, Config{}, n)
		s := c.Sequence("ordered")
		first, proceed := n.holdOneCall(t, s)
		results := []<-chan error{first}

		ctx, cancel := context.WithCancel(t.Context())
		cancelled := nextAsync(ctx, s)
		for range ids.MaxBatch + 5 {
			results = append(results, nextAsync(t.Context(), s))
		}
		awaitQueued(t, c, ids.MaxBatch+6)
		cancel()
		wantError(t, <-cancelled, context.Canceled, ids.ErrUnavailable)
		close(proceed)
		for _, result := range results {
			must.Succeed(t, <-result)
		}

		messages := n.received()
		equal(t, "messages", len(messages), 3)
		var seen uint64
		for i, size := range []int{1, ids.MaxBatch, 5} {
			requests := messages[i].GetBatch().GetRequests()
			equal(t, "requests", len(requests), 1)
			equal(t, "their count", requests[0].GetCount(), int64(size))
			equal(t, "seen", requests[0].GetSeen(), seen)
			seen += uint64(size)
		}
	})
}

// queueThree queues a call for 5000 IDs and two that can be merged behind a held message.
// It then answers that message, and lets answer take the later ones.
func queueThree(t *testing.T, n *fakeNode, answer script) (greedy <-chan error, modest [2]<-chan error) {
	c := connect(t, Config{}, n)
	s := c.Sequence("ordered")
	first, proceed := n.holdOneCall(t, s)
	result := make(chan error, 1)
	go func() {
		_, err := s.Range(t.Context(), 5000)
		result <- err
	}()
	awaitQueued(t, c, 1)
	modest = [2]<-chan error{nextAsync(t.Context(), s), nextAsync(t.Context(), s)}
	awaitQueued(t, c, 3)
	n.setScript(answer)
	close(proceed)
	must.Succeed(t, <-first)
	return result, modest
}

func isGreedy(r *idraftv1.RangeRequest) bool { return r.GetCount() > 100 }

func TestCallOverTheRateLimitDoesNotFailItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		greedy, modest := queueThree(t, n, func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			reply := n.answer(m)
			reply.Results[slices.IndexFunc(m.GetBatch().GetRequests(), isGreedy)] = oneRefusal(ids.ErrLimit).GetResults()[0]
			return reply, nil
		})
		wantError(t, <-greedy, ids.ErrLimit)
		must.Succeed(t, errors.Join(<-modest[0], <-modest[1]))
		equal(t, "messages", len(n.received()), 2)
		equal(t, "asks for individual refusals", n.received()[1].GetBatch().GetRefuseIndividually(), true)
	})
}

func TestMessageRefusedForOverloadIsNotSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		greedy, modest := queueThree(t, n, func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			return nil, refuse(ids.ErrLimit, "the node is out of memory")
		})
		for _, result := range append(modest[:], greedy) {
			wantError(t, <-result, ids.ErrLimit)
		}
		equal(t, "messages", len(n.received()), 2)
	})
}

func TestCallsOfARefusedMergedRequestAreRetriedInOneMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		cluster.define("small", func(d *ids.Definition) { d.Mode, d.Max = ids.Ordered, 1 })
		n := cluster.start(t)
		c := connect(t, Config{}, n)
		s := c.Sequence("small")
		first, proceed := n.holdOneCall(t, s)
		var rest []<-chan error
		for range 100 {
			rest = append(rest, nextAsync(t.Context(), s))
		}
		awaitQueued(t, c, 100)
		n.setScript(nil)
		close(proceed)
		must.Succeed(t, <-first)
		for _, result := range rest {
			wantError(t, <-result, ids.ErrExhausted)
		}
		equal(t, "messages", len(n.received()), 3)
	})
}

func TestFullQueueRefuses(t *testing.T) {
	b := &batcher{}
	for range maxQueued {
		must.Succeed(t, b.enqueue(nil))
	}
	wantError(t, b.enqueue(nil), ids.ErrLimit)
}

func TestAnswerToACancelledCallIsNotGivenToAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		s := connect(t, Config{}, n).Sequence("ordered")
		next(t, s)
		_, proceed := n.holdMessages()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		time.AfterFunc(baseAttemptTimeout/2, cancel)
		wantError(t, nextError(ctx, s), context.Canceled)
		close(proceed)
		equal(t, "ID", next(t, s), 3)
	})
}

func TestCancelledCallIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		s := connect(t, Config{}, n).Sequence("gapless")
		fail := n.holdThenFail(refuse(ids.ErrUnavailable, "no leader"))
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := nextAsync(ctx, s)
		n.awaitReceived(t, 1)
		cancel()
		wantError(t, <-cancelled, context.Canceled)
		fail()
		equal(t, "ID", next(t, s), 1)
	})
}

func TestRefusedStreamFailsOneBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, reason := range []ids.Reason{ids.ErrUnauthenticated, ids.ErrDenied, ids.ErrLimit} {
			n := newFakeCluster().start(t)
			n.failFirst(refuse(reason, "no"))
			s := connect(t, Config{}, n).Sequence("gapless")
			wantError(t, nextError(t.Context(), s), reason)
			equal(t, "ID", next(t, s), 1)
		}
	})
}

func TestCallInDoubtWithAKeyIsRetriedAfterErrLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		var calls atomic.Int64
		n.setScript(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			switch calls.Add(1) {
			case 1:
				n.answer(m)
				return nil, refuse(ids.ErrUnavailable, "the reply is lost")
			case 2:
				return nil, refuse(ids.ErrLimit, "busy")
			case 3:
				return oneRefusal(ids.ErrLimit), nil
			}
			return n.answer(m), nil
		})
		s := connect(t, Config{}, n).Sequence("gapless")
		equal(t, "ID", next(t, s), 1)

		n.failFirst(refuse(ids.ErrUnavailable, "lost"), refuse(ids.ErrLimit, "busy"))
		_, err := s.RangeWithKey(t.Context(), "mine", 1)
		must.Succeed(t, err)

		// With no earlier attempt, the refusal is the whole truth.
		n.failFirst(refuse(ids.ErrLimit, "busy"))
		_, err = s.RangeWithKey(t.Context(), "another", 1)
		wantError(t, err, ids.ErrLimit)
	})
}

func TestCallsInDoubtAreSplitWhenTheirMessageIsOverTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		c := connect(t, Config{}, n)
		s := c.Sequence("gapless")
		first, proceed := n.holdOneCall(t, s)
		results := []<-chan error{first}
		for range 5 {
			results = append(results, nextAsync(t.Context(), s))
		}
		awaitQueued(t, c, 5)
		var failed atomic.Bool
		n.setScript(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			switch {
			case len(m.GetBatch().GetRequests()) <= 2:
				return n.answer(m), nil
			case !failed.Swap(true):
				return nil, refuse(ids.ErrUnavailable, "no leader")
			}
			return nil, errFirstReleaseRate
		})
		close(proceed)
		for _, result := range results {
			must.Succeed(t, <-result)
		}
		equal(t, "the next ID", next(t, s), 7)
	})
}

func TestUnavailableResultPutsOnlyItsOwnCallInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		s := connect(t, Config{}, n).Sequence("gapless")
		for want := int64(1); want <= 5; want++ {
			n.setScript(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
				n.answer(m)
				n.failFirst(refuse(ids.ErrLimit, "busy"))
				return oneRefusal(ids.ErrUnavailable), nil
			})
			equal(t, "ID of the call in doubt", next(t, s), want)

			n.failFirst(refuse(ids.ErrLimit, "busy"))
			wantError(t, nextError(t.Context(), s), ids.ErrLimit)
		}
	})
}

func TestRetryKeepsItsKey(t *testing.T) {
	for name, lose := range map[string]func() (*idraftv1.BatchResponse, error){
		"stream ended": func() (*idraftv1.BatchResponse, error) { return nil, status.Error(codes.Unavailable, "stopping") },
		"stream reset": func() (*idraftv1.BatchResponse, error) { return nil, status.Error(codes.Internal, "reset") },
		"result unavailable": func() (*idraftv1.BatchResponse, error) { //nolint:unparam // the map sets the signature
			return oneRefusal(ids.ErrUnavailable), nil
		},
	} {
		runVirtual(t, name, func(t *testing.T) {
			cluster := newFakeCluster()
			a, b := cluster.start(t), cluster.start(t)
			a.setScript(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
				a.answer(m)
				return lose()
			})
			s := connect(t, Config{}, a, b).Sequence("gapless")
			equal(t, "first ID", next(t, s), 1)
			equal(t, "second ID", next(t, s), 2)
			sent := b.requests()
			equal(t, "key of the retry", sent[0].GetKey(), a.requests()[0].GetKey())
			equal(t, "keys rise", sent[0].GetKey() < sent[1].GetKey(), true)
		})
	}
}

func TestFinalStreamErrorIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		n.failAlways(refuse(ids.ErrLimit, "too many streams"))
		wantError(t, nextError(t.Context(), connect(t, Config{}, n).Sequence("ordered")), ids.ErrLimit)
		equal(t, "messages", len(n.received()), 1)
	})
}
