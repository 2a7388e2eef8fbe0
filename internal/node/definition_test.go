package node_test

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestAnAttributeOfALaterReleaseIsRefused(t *testing.T) {
	t.Parallel()
	n := testcluster.Start(t, 1, node.Config{}, ids.DefineCounter("s")).Nodes[0]
	conn, err := grpc.NewClient(n.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must.Succeed(t, err)
	defer conn.Close()
	admin := idraftv1.NewAdminServiceClient(conn)

	unknown := protowire.AppendVarint(protowire.AppendTag(nil, 1000, protowire.VarintType), 1)
	counter := &idraftv1.Definition{Name: "s"}
	counter.ProtoReflect().SetUnknown(unknown)
	snowflake := &idraftv1.Definition{Name: "s", Kind: &idraftv1.Definition_Snowflake{Snowflake: new(idraftv1.Snowflake)}}
	snowflake.GetSnowflake().ProtoReflect().SetUnknown(unknown)

	for message, d := range map[string]*idraftv1.Definition{"Definition": counter, "Snowflake": snowflake} {
		_, createErr := admin.CreateSequence(t.Context(), &idraftv1.CreateSequenceRequest{Definition: d})
		_, updateErr := admin.UpdateSequence(t.Context(), &idraftv1.UpdateSequenceRequest{Definition: d})
		_, importErr := admin.Import(t.Context(), &idraftv1.ImportRequest{Counters: []*idraftv1.ImportedCounter{{Definition: d}}})
		for call, err := range map[string]error{"create": createErr, "update": updateErr, "import": importErr} {
			if err = idraftv1.FromStatus(err); !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), "no field 1000 in "+message) {
				t.Errorf("%s with an unknown field in %s gives %v", call, message, err)
			}
		}
	}
}
