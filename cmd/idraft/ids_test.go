package main

import (
	"context"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// silentNode describes a gapless sequence, and never answers a request for its IDs.
type silentNode struct {
	idraftv1.UnimplementedIDServiceServer
	key     atomic.Value
	onAsked func()
	// refusals, if any, answer the requests in turn.
	refusals []ids.Reason
	asked    atomic.Int64
}

func (*silentNode) Describe(_ context.Context, req *idraftv1.DescribeRequest) (*idraftv1.DescribeResponse, error) {
	def := ids.DefineCounter(req.GetSequence())
	def.Mode = ids.Gapless
	return &idraftv1.DescribeResponse{Definition: idraftv1.NewDefinition(def)}, nil
}

func (n *silentNode) Batch(ctx context.Context, req *idraftv1.BatchRequest) (*idraftv1.BatchResponse, error) {
	n.key.Store(req.GetRequests()[0].GetKey())
	if i := int(n.asked.Add(1)) - 1; i < len(n.refusals) {
		return nil, idraftv1.NewError(n.refusals[i].Errorf("no")).AsStatus().Err()
	}
	n.onAsked()
	<-ctx.Done()
	return nil, ctx.Err()
}

func (n *silentNode) Stream(stream idraftv1.IDService_StreamServer) error {
	req, err := stream.Recv()
	if err == nil {
		_, err = n.Batch(stream.Context(), req.GetBatch())
	}
	return err
}

func TestAFailedCallNamesTheKeyThatWasMadeUp(t *testing.T) {
	for _, test := range []struct {
		command  []string
		refusals []ids.Reason
	}{
		{[]string{"next", "invoices"}, nil},
		{[]string{"range", "invoices", "2"}, nil},
		{[]string{"next", "invoices"}, []ids.Reason{ids.ErrUnavailable, ids.ErrLimit}},
		{[]string{"next", "invoices"}, []ids.Reason{ids.ErrUnavailable, ids.ErrDenied}},
	} {
		command := test.command
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		node := &silentNode{onAsked: interrupt, refusals: test.refusals}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must.Succeed(t, err)
		server := grpc.NewServer()
		idraftv1.RegisterIDServiceServer(server, node)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()

		var stdout, stderr strings.Builder
		code := run(ctx, &process{
			args:   append([]string{"idraft"}, append(command, "--endpoints", listener.Addr().String())...),
			getenv: func(string) string { return "" }, stdout: &stdout, stderr: &stderr,
		})
		advised := regexp.MustCompile(`again with --key (\w+)\n\z`).FindStringSubmatch(stderr.String())
		if code != exitFailure || stdout.Len() > 0 || advised == nil || advised[1] != node.key.Load() {
			t.Errorf("%v sent the key %v, exited with %d and printed %q and %q", command, node.key.Load(), code, &stdout, &stderr)
		}
	}
}
