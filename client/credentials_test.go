package client

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// failFirst ends one stream with each error, and then answers.
func (n *fakeNode) failFirst(errs ...error) {
	var played atomic.Int64
	n.play(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
		if i := int(played.Add(1)) - 1; i < len(errs) {
			return nil, errs[i]
		}
		return n.answer(m), nil
	})
}

func TestTokenGoesWithTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		sent := make(chan []string, 1)
		n.play(func(ctx context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			sent <- metadata.ValueFromIncomingContext(ctx, "authorization")
			return n.answer(m), nil
		})
		next(t, connect(t, Config{Token: "secret\r\n"}, n).Sequence("ordered"))
		equal(t, "authorization", strings.Join(<-sent, ","), "Bearer secret")
	})
}

func TestTokenThatCannotBeSentIsNotShown(t *testing.T) {
	_, err := New(Config{Endpoints: []string{"unix:unused"}, Token: "secret\nmore"})
	wantError(t, err, ids.ErrInvalid)
	equal(t, "shown", strings.Contains(err.Error(), "secret"), false)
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

func TestRefusedByALimitKeepsAMadeUpKeyInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		var played atomic.Int64
		n.play(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
			switch played.Add(1) {
			case 1:
				n.answer(m)
				return nil, refuse(ids.ErrUnavailable, "the reply is lost")
			case 2:
				return nil, refuse(ids.ErrLimit, "busy")
			case 3:
				return &idraftv1.BatchResponse{Results: []*idraftv1.RangeResult{{Error: idraftv1.NewError(ids.ErrLimit)}}}, nil
			}
			return n.answer(m), nil
		})
		s := connect(t, Config{}, n).Sequence("gapless")
		equal(t, "ID", next(t, s), 1)

		// A caller who has the key can try again.
		n.failFirst(refuse(ids.ErrUnavailable, "lost"), refuse(ids.ErrLimit, "busy"))
		_, err := s.RangeWithKey(t.Context(), "mine", 1)
		wantError(t, err, ids.ErrLimit)
	})
}

func TestUnavailableResultPutsOnlyItsOwnCallInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		s := connect(t, Config{}, n).Sequence("gapless")
		for want := int64(1); want <= 5; want++ {
			n.play(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
				n.answer(m)
				n.failFirst(refuse(ids.ErrLimit, "busy"))
				return &idraftv1.BatchResponse{Results: []*idraftv1.RangeResult{{Error: idraftv1.NewError(ids.ErrUnavailable)}}}, nil
			})
			equal(t, "ID of the call in doubt", next(t, s), want)

			n.failFirst(refuse(ids.ErrLimit, "busy"))
			wantError(t, nextError(t.Context(), s), ids.ErrLimit)
		}
	})
}
