package e2e

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func wantNext(t testing.TB, s *client.Sequence, want int64) {
	t.Helper()
	if id, err := s.Next(t.Context()); err != nil || id != want {
		t.Fatalf("Next gave %d, %v; want %d", id, err, want)
	}
}

func nextByStub(t testing.TB, n *node, sequence string) int64 {
	t.Helper()
	reply, err := n.stub().Next(within(t), &idraftv1.NextRequest{Sequence: sequence})
	must.Succeed(t, err)
	return reply.GetIds()[0]
}

func wantStatus(t testing.TB, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
	wantText(t, status.Convert(err).Message(), parts...)
}
