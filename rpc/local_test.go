package rpc

import (
	"context"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// meddler changes a batch in the ways that the authorizer does.
type meddler struct {
	idraftv1.UnimplementedIDServiceServer
}

func (meddler) Batch(_ context.Context, req *idraftv1.BatchRequest) (*idraftv1.BatchResponse, error) {
	last := req.GetRequests()[len(req.GetRequests())-1]
	if last.GetRefill() {
		last.Count = new(int64(1))
	}
	req.Requests = nil
	return &idraftv1.BatchResponse{Results: []*idraftv1.RangeResult{{Range: &idraftv1.Range{Count: last.GetCount()}}}}, nil
}

func TestLocalCallLeavesTheCallersBatchAsItWas(t *testing.T) {
	conn := &localConn{methods: make(map[string]localMethod)}
	idraftv1.RegisterIDServiceServer(conn, meddler{})
	for refill, granted := range map[bool]int64{false: 5, true: 1} {
		batch := &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{{}, {Count: new(int64(5)), Refill: refill}}}
		before := proto.Clone(batch)
		reply, err := idraftv1.NewIDServiceClient(conn).Batch(t.Context(), batch)
		must.Succeed(t, err)
		if !proto.Equal(batch, before) || reply.GetResults()[0].GetRange().GetCount() != granted {
			t.Errorf("refill %v: the batch is now %v, and the reply is %v", refill, batch, reply)
		}
	}
}
