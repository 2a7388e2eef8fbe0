package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestUpgradeKeepsRefusalsInABatchApart(t *testing.T) {
	t.Parallel()
	old := buildRelease(t, releases(t)[0])
	tokenFile := filepath.Join(t.TempDir(), "admin.token")
	must.Succeed(t, os.WriteFile(tokenFile, []byte(firstAdminToken), 0o600))
	c := newCluster(t, 3, "--admin-token-file", tokenFile)
	leader, upgraded := c.nodes[0], c.nodes[2]
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+firstAdminToken)
	start := func(n *node, program string) { // node.start would wait for an answer without a token
		n.program = program
		n.spawn()
		n.conn = dial(t, n.endpoint)
		must.Eventually(t, n.name+" to answer", func() error {
			_, err := n.stub().Identify(ctx, new(idraftv1.IdentifyRequest))
			return err
		})
	}
	each(c.nodes, func(n *node) { start(n, old.idraft) })
	admin := func(args ...string) string { return old.cli(c, append(args, "--token-file", tokenFile)...).succeeds() }
	admin("cluster", "init")
	admin("sequence", "create", "mine", "--mode", "gapless")
	admin("sequence", "create", "other")
	secret := admin("token", "create", "shop", "--role", "allocate", "--sequences", "mine", "--rate", "10")
	upgraded.stop()
	start(upgraded, binary())
	upgraded.awaitReadyz(http.StatusOK)
	admin("member", "transfer-leader", leader.name)

	next := int64(1)
	check := func(reply *idraftv1.BatchResponse, err error) {
		t.Helper()
		must.Succeed(t, err)
		r := reply.GetResults()
		if len(r) != 3 || !errors.Is(r[0].GetError().AsError(), ids.ErrDenied) || !errors.Is(r[1].GetError().AsError(), ids.ErrLimit) || r[2].GetRange().GetFirst() != next {
			t.Fatalf("got %v, want two refusals and ID %d", reply, next)
		}
		next++
	}
	batch := func(key string) *idraftv1.BatchRequest {
		return &idraftv1.BatchRequest{RefuseIndividually: true, Requests: []*idraftv1.RangeRequest{
			{Sequence: "other"}, {Sequence: "mine", Key: "large", Count: new(int64(1000))}, {Sequence: "mine", Key: key, Count: new(int64(1))},
		}}
	}
	ctx = metadata.AppendToOutgoingContext(callContext(t), "authorization", "Bearer "+secret)
	check(upgraded.stub().Batch(ctx, batch("through the new node")))
	_, err := leader.stub().Batch(ctx, batch("at the old node"))
	wantStatus(t, err, codes.PermissionDenied, "other")

	// The client makes up for the old node, in a batch of its caller and in those that it forms.
	shop := c.client(client.Config{Endpoints: c.endpoints()[:1], Token: secret})
	check(idraftv1.NewIDServiceClient(shop.Conn()).Batch(callContext(t), batch("through the client")))
	var callers sync.WaitGroup
	for i := range 40 {
		count, want := int64(1), error(nil)
		if i%2 == 0 {
			count, want = 1000, ids.ErrLimit
		}
		callers.Go(func() {
			if _, err := shop.Sequence("mine").Range(t.Context(), count); !errors.Is(err, want) {
				t.Errorf("a call for %d IDs got %v", count, err)
			}
		})
	}
	callers.Wait()
}
