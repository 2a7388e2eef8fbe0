package e2e

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// outageTimeout is the deadline of calls that cannot succeed.
const outageTimeout = 2 * time.Second

var quorumMessage = regexp.MustCompile(`no leader|no quorum`)

// wantNoQuorum may be called from any goroutine.
func wantNoQuorum(t *testing.T, s *client.Sequence) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), outageTimeout)
	defer cancel()
	start := time.Now()
	id, err := s.Next(ctx)
	if !errors.Is(err, ids.ErrUnavailable) || !quorumMessage.MatchString(err.Error()) {
		t.Errorf("without a quorum, Next gave %d, %v", id, err)
	}
	if took := time.Since(start); took > outageTimeout+patience/4 {
		t.Errorf("a call with a deadline of %v took %v", outageTimeout, took)
	}
}

func wantNext(t testing.TB, s *client.Sequence, want int64) {
	t.Helper()
	if id, err := s.Next(t.Context()); err != nil || id != want {
		t.Fatalf("Next gave %d, %v; want %d", id, err, want)
	}
}

func nextByStub(t testing.TB, n *node, sequence string) int64 {
	t.Helper()
	reply, err := n.stub().Next(within(t), &idraftv1.NextRequest{Sequence: sequence})
	must(t, err)
	return reply.GetIds()[0]
}

func wantStatus(t testing.TB, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
	wantText(t, status.Convert(err).Message(), parts...)
}
