package client

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// stream exchanges batches with one node, one at a time. Replies are matched
// to requests by order alone, so it is never used again after an error.
type stream struct {
	node   *node
	ctx    context.Context
	cancel context.CancelFunc
	// watchdog cancels the stream, which is the only way to interrupt a receive.
	watchdog *time.Timer
	wire     grpc.BidiStreamingClient[idraftv1.StreamRequest, idraftv1.StreamResponse]
	request  idraftv1.StreamRequest
}

func newStream(ctx context.Context, n *node) *stream {
	s := &stream{node: n}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.watchdog = time.AfterFunc(maxPatience, s.cancel)
	s.request.Batch = &idraftv1.BatchRequest{}
	s.request.Timeout = &durationpb.Duration{}
	return s
}

// reaches reports whether the stream is still good for an exchange with n.
func (s *stream) reaches(n *node) bool { return s.node == n && s.ctx.Err() == nil }

func (s *stream) close() {
	s.watchdog.Stop()
	s.cancel()
}

// exchange sends one batch and waits up to timeout for its reply.
func (s *stream) exchange(requests []*idraftv1.RangeRequest, timeout time.Duration) (*idraftv1.BatchResponse, error) {
	s.request.Batch.Requests = requests
	s.request.Timeout.Seconds = int64(timeout / time.Second)
	s.request.Timeout.Nanos = int32(timeout % time.Second)

	s.watchdog.Reset(timeout)
	reply, err := s.roundTrip()
	if inTime := s.watchdog.Stop(); !inTime || err != nil {
		s.cancel()
	}
	// gRPC reports some resets as Internal. A fault in the server has details.
	if st := status.Convert(err); st.Code() == codes.Internal && len(st.Details()) == 0 {
		err = status.Error(codes.Unavailable, st.Message())
	}
	return reply.GetBatch(), err
}

func (s *stream) roundTrip() (_ *idraftv1.StreamResponse, err error) {
	if s.wire == nil {
		if s.wire, err = idraftv1.NewIDServiceClient(s.node.conn).Stream(s.ctx); err != nil {
			return nil, err
		}
	}
	// After io.EOF from Send, it is Recv that tells why the stream ended.
	if err := s.wire.Send(&s.request); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return s.wire.Recv()
}
