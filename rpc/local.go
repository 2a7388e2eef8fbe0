package rpc

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// localConn is a [grpc.ClientConnInterface] that calls the handlers directly, without a
// network or encoding. Its calls pass the same interceptor as a gRPC client's, so a
// token has the same rights and the same rate on every front.
type localConn struct {
	unary   grpc.UnaryServerInterceptor
	stream  grpc.StreamServerInterceptor
	methods map[string]localMethod
	// streams holds the methods that answer one request with a stream.
	streams map[string]localStreamMethod
}

type localMethod struct {
	service any
	handler grpc.MethodHandler
}

type localStreamMethod struct {
	service any
	handler grpc.StreamHandler
}

func newLocalConn(intercept *interceptor) *localConn {
	return &localConn{
		unary: intercept.unary, stream: intercept.stream,
		methods: make(map[string]localMethod), streams: make(map[string]localStreamMethod),
	}
}

// RegisterService implements [grpc.ServiceRegistrar].
func (c *localConn) RegisterService(desc *grpc.ServiceDesc, service any) {
	for _, m := range desc.Methods {
		c.methods["/"+desc.ServiceName+"/"+m.MethodName] = localMethod{service: service, handler: m.Handler}
	}
	for _, m := range desc.Streams {
		if !m.ClientStreams {
			c.streams["/"+desc.ServiceName+"/"+m.StreamName] = localStreamMethod{service: service, handler: m.Handler}
		}
	}
}

// Invoke runs a unary method. The handler gets a copy of req, since it may change its
// request. The copy of a plain batch is shallow, and so is that of its reply.
func (c *localConn) Invoke(ctx context.Context, method string, req, reply any, _ ...grpc.CallOption) error {
	m, known := c.methods[method]
	if !known {
		return fmt.Errorf("unknown method %s", method)
	}
	fill := proto.Merge
	if isPlainBatch(req) {
		fill = shareFields
	}
	resp, err := m.handler(m.service, handlerContext(ctx), func(into any) error {
		fill(into.(proto.Message), req.(proto.Message))
		return nil
	}, c.unary)
	if err != nil {
		return idraftv1.FromStatus(err)
	}
	fill(reply.(proto.Message), resp.(proto.Message))
	return nil
}

// isPlainBatch reports whether req is a batch without refills, such as the Redis front sends for
// INCRs. Its requests and results need no copies: the only request that is ever changed is a refill
// (see authorizer.cost), and no handler keeps a result.
func isPlainBatch(req any) bool {
	batch, ok := req.(*idraftv1.BatchRequest)
	return ok && !slices.ContainsFunc(batch.GetRequests(), (*idraftv1.RangeRequest).GetRefill)
}

// shareFields makes into a shallow copy of from.
func shareFields(into, from proto.Message) {
	from.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		into.ProtoReflect().Set(field, value)
		return true
	})
}

// handlerContext makes the caller's outgoing metadata the handler's incoming metadata, as a
// network would.
func handlerContext(ctx context.Context) context.Context {
	sent, _ := metadata.FromOutgoingContext(ctx)
	ctx = metadata.NewIncomingContext(ctx, sent)
	if sent != nil { // otherwise the token would be forwarded to the leader
		ctx = metadata.NewOutgoingContext(ctx, nil)
	}
	return ctx
}

// NewStream opens a method that answers one request with a stream. The handler starts when
// that request is sent. The caller must read to the end, or cancel ctx.
func (c *localConn) NewStream(ctx context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	m, known := c.streams[method]
	if !known {
		return nil, fmt.Errorf("%s is no method that answers one request with a stream", method)
	}
	return &localClientStream{ctx: ctx, replies: make(chan proto.Message), serve: func(stream grpc.ServerStream) error {
		return c.stream(m.service, stream, &grpc.StreamServerInfo{FullMethod: method, IsServerStream: true}, m.handler)
	}}, nil
}

// localClientStream is the caller's end of a local stream.
type localClientStream struct {
	ctx   context.Context
	serve func(grpc.ServerStream) error
	// replies has no buffer, so the handler is never more than one reply ahead. It is closed
	// once err holds the handler's result.
	replies chan proto.Message
	err     error
}

func (s *localClientStream) SendMsg(req any) error {
	go func() {
		defer close(s.replies)
		ctx := handlerContext(s.ctx)
		// The handler may outlive a caller that gives up, and with it the caller's claim.
		if callers := budget.ClaimOf(ctx); callers != nil && callers.Conn != nil {
			claim := callers.Conn.NewClaim()
			defer claim.Release()
			ctx = budget.WithClaim(ctx, claim)
		}
		s.err = s.serve(localServerStream{ctx: ctx, request: req.(proto.Message), replies: s.replies})
	}()
	return nil
}

func (s *localClientStream) RecvMsg(reply any) error {
	select {
	case sent, open := <-s.replies:
		if !open {
			return cmp.Or(idraftv1.FromStatus(s.err), io.EOF)
		}
		proto.Merge(reply.(proto.Message), sent)
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s *localClientStream) Context() context.Context   { return s.ctx }
func (*localClientStream) CloseSend() error             { return nil }
func (*localClientStream) Header() (metadata.MD, error) { return nil, nil }
func (*localClientStream) Trailer() metadata.MD         { return nil }

// localServerStream is the handler's end of a local stream.
type localServerStream struct {
	ctx     context.Context
	request proto.Message
	replies chan<- proto.Message
}

func (s localServerStream) RecvMsg(req any) error {
	proto.Merge(req.(proto.Message), s.request)
	return nil
}

// SendMsg passes on reply itself. As with gRPC, the handler must not change it afterwards.
func (s localServerStream) SendMsg(reply any) error {
	select {
	case s.replies <- reply.(proto.Message):
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s localServerStream) Context() context.Context   { return s.ctx }
func (localServerStream) SetHeader(metadata.MD) error  { return nil }
func (localServerStream) SendHeader(metadata.MD) error { return nil }
func (localServerStream) SetTrailer(metadata.MD)       {}
