package proxy

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// overloadedNode refuses the calls of one method with ErrLimit, and counts them.
type overloadedNode struct {
	idraftv1.UnimplementedIDServiceServer
	method   string
	refusals atomic.Int64
}

func (n *overloadedNode) refuse(method string) error {
	if method != n.method {
		return nil
	}
	n.refusals.Add(1)
	return idraftv1.NewError(ids.ErrLimit).AsStatus().Err()
}

func (n *overloadedNode) Identify(context.Context, *idraftv1.IdentifyRequest) (*idraftv1.IdentifyResponse, error) {
	return &idraftv1.IdentifyResponse{Token: &idraftv1.Token{Role: idraftv1.TokenRole_TOKEN_ROLE_ADMIN}}, n.refuse("Identify")
}

func (n *overloadedNode) Describe(_ context.Context, req *idraftv1.DescribeRequest) (*idraftv1.DescribeResponse, error) {
	def := ids.DefineCounter(req.GetSequence())
	if n.method == "Batch" {
		def.Mode = ids.Ordered
	}
	return &idraftv1.DescribeResponse{Definition: idraftv1.NewDefinition(def)}, n.refuse("Describe")
}

func (n *overloadedNode) Batch(context.Context, *idraftv1.BatchRequest) (*idraftv1.BatchResponse, error) {
	return nil, n.refuse("Batch")
}

func (n *overloadedNode) Stream(idraftv1.IDService_StreamServer) error { return n.refuse("Stream") }

func TestBatchCallsAnOverloadedNodeOnce(t *testing.T) {
	for _, method := range []string{"Identify", "Describe", "Stream", "Batch"} {
		synctest.Test(t, func(t *testing.T) {
			network := simnet.New(1, func(string) func(simnet.Message) simnet.Fate {
				return func(simnet.Message) simnet.Fate { return simnet.Fate{} }
			})
			listener, err := network.Start("node").Listen("tcp", "node:1")
			must.Succeed(t, err)
			node, server := &overloadedNode{method: method}, grpc.NewServer()
			idraftv1.RegisterIDServiceServer(server, node)
			go func() { _ = server.Serve(listener) }()
			defer server.Stop()
			p, err := New(client.Config{Endpoints: []string{"node:1"}, Dial: network.Start("agent").Dial})
			must.Succeed(t, err)
			defer p.Close()

			requests := slices.Repeat([]*idraftv1.RangeRequest{{Sequence: "s", Count: new(int64(1))}}, 100)
			reply, err := idraftv1.NewIDServiceClient(p).Batch(t.Context(), &idraftv1.BatchRequest{Requests: requests})
			if err == nil {
				err = reply.GetResults()[99].GetError().AsError()
			}
			if !errors.Is(err, ids.ErrLimit) || node.refusals.Load() != 1 {
				t.Errorf("%s: got %v after %d calls", method, err, node.refusals.Load())
			}
		})
	}
}

func TestKnownTokenOutlastsAnOverloadedNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refusal error
		c := tokenCache{ask: func(context.Context, string) (*idraftv1.IdentifyResponse, error) { return nil, refusal }}
		must.Succeed(t, c.check("known"))
		refusal = ids.ErrLimit
		time.Sleep(time.Minute) // in virtual time
		_, err := c.identify(t.Context(), "known")
		must.Succeed(t, err)
		if _, err := c.identify(t.Context(), "unknown"); !errors.Is(err, ids.ErrLimit) {
			t.Errorf("an unknown token got %v", err)
		}
	})
}
