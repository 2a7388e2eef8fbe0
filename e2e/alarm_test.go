package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// metric returns the value of a metric that needs no token, as text.
func (s *securedCluster) metric(n *node, name string) string {
	s.t.Helper()
	code, body := s.https(n, "/metrics", "")
	_, rest, found := strings.Cut(body, "\n"+name+" ")
	if code != http.StatusOK || !found {
		s.t.Fatalf("%s does not export %s: status %d", n.name, name, code)
	}
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (s *securedCluster) awaitMetric(n *node, name, want string) {
	s.t.Helper()
	must.Eventually(s.t, fmt.Sprintf("%s of %s to be %s", name, n.name, want), must.Hold(func() bool { return s.metric(n, name) == want }))
}

// claimTooMuch makes up what a client has seen of a sequence, in each call that can say so.
func (s *securedCluster) claimTooMuch(n *node, secret, sequence string) {
	s.t.Helper()
	req := &idraftv1.RangeRequest{Sequence: sequence, Seen: 1 << 40}
	_, err := n.stub().Range(s.withToken(secret), req)
	wantStatus(s.t, err, codes.FailedPrecondition, "gone backwards")

	batch := &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{{Sequence: "public"}, req}}
	batched, err := n.stub().Batch(s.withToken(secret), batch)
	must.Succeed(s.t, err)
	stream, err := n.stub().Stream(s.withToken(secret))
	must.Succeed(s.t, err)
	must.Succeed(s.t, stream.Send(&idraftv1.StreamRequest{Batch: batch}))
	streamed, err := stream.Recv()
	must.Succeed(s.t, err)
	for _, reply := range []*idraftv1.BatchResponse{batched, streamed.GetBatch()} {
		if results := reply.GetResults(); results[0].GetError() != nil || !errors.Is(results[1].GetError().AsError(), ids.ErrBackwards) {
			s.t.Errorf("got %v", results)
		}
	}
}

func TestOnlyACallerWithATokenRaisesTheAlarm(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 3, "--anonymous", "public")
	s.createSequences("public", "orders")
	secret := s.createToken("shop")

	for _, n := range s.nodes {
		s.claimTooMuch(n, "", "public")
	}
	for _, n := range s.nodes {
		if got := s.metric(n, "idraft_backwards_refusals_total"); got != "0" {
			t.Fatalf("%s counts %s refusals of anonymous callers for the alert", n.name, got)
		}
		if got, lines := s.metric(n, "idraft_anonymous_backwards_refusals_total"), strings.Count(n.log(), "refused a"); got != "3" || lines != 1 {
			t.Errorf("%s counts %s refusals of anonymous callers, and has logged %d", n.name, got, lines)
		}
	}
	must.Eventually(t, "the check to pass", must.Hold(func() bool { return s.as("admin", "status", "--check").code == 0 }))

	// The leader refuses, but the node that was called knows the token.
	called := s.nodes[0]
	if s.metric(called, "idraft_is_leader") == "1" {
		called = s.nodes[1]
	}
	s.claimTooMuch(called, secret, "orders")
	for _, n := range s.nodes {
		s.awaitMetric(n, "idraft_alarm", "1")
	}
	s.awaitMetric(called, "idraft_backwards_refusals_total", "3")
	wantText(t, s.as("admin", "status").succeeds(), `ALARM: a client with token "shop" has seen more of sequence "orders"`, "Found by "+called.name)
	_, page := s.https(s.nodes[2], "/", firstAdminToken)
	wantText(t, page, "raised the alarm", "<b>shop</b>")
	if check := s.as("admin", "status", "--check"); check.code != 1 || !strings.Contains(check.stderr, "raised the alarm") {
		t.Errorf("the check gave %+v", check)
	}
	must.Succeed(t, s.take(called, secret, "orders", 1))

	s.as("shop", "cluster", "clear-alarm").fails(`token "shop" may not`, "admin")
	wantText(t, s.as("admin", "cluster", "clear-alarm", "-o", "json").succeeds(), `"cleared": true`)
	for _, n := range s.nodes {
		s.awaitMetric(n, "idraft_alarm", "0")
	}
	wantText(t, s.as("admin", "cluster", "clear-alarm", "-o", "json").succeeds(), `"cleared": false`)
}
