package node_test

import (
	"errors"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestPlainStubNeverGetsRawCounterValues(t *testing.T) {
	t.Parallel()
	def := ids.DefineScrambledBits("s", 53)
	for _, n := range testcluster.Start(t, 3, node.Config{}, def).Nodes {
		conn, err := grpc.NewClient(n.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		must.Succeed(t, err)
		defer conn.Close()
		stub := idraftv1.NewIDServiceClient(conn)
		_, err = stub.Range(t.Context(), &idraftv1.RangeRequest{Sequence: "s"})
		if err = idraftv1.FromStatus(err); !errors.Is(err, ids.ErrInvalid) {
			t.Fatalf("Range gives %v", err)
		}
		described, err := stub.Describe(t.Context(), &idraftv1.DescribeRequest{Sequence: "s"})
		must.Succeed(t, err)
		scrambler, err := ids.NewScrambler(def, described.GetScrambleKey())
		must.Succeed(t, err)
		next, err := stub.Next(t.Context(), &idraftv1.NextRequest{Sequence: "s"})
		must.Succeed(t, err)
		id := next.GetIds()[0]
		if value, err := scrambler.Unscramble(id); err != nil || value == id || value > 1<<20 {
			t.Errorf("Next gives %d, which unscrambles to %d, %v", id, value, err)
		}
	}
}
