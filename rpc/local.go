package rpc

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// localConn is a [grpc.ClientConnInterface] that calls the handlers directly, without a
// network or encoding. Its calls pass the same interceptor as a gRPC client's, so a
// token has the same rights and the same rate on every front.
type localConn struct {
	intercept grpc.UnaryServerInterceptor
	methods   map[string]localMethod
}

type localMethod struct {
	service any
	handler grpc.MethodHandler
}

// RegisterService implements [grpc.ServiceRegistrar].
func (c *localConn) RegisterService(desc *grpc.ServiceDesc, service any) {
	for _, m := range desc.Methods {
		c.methods["/"+desc.ServiceName+"/"+m.MethodName] = localMethod{service: service, handler: m.Handler}
	}
}

// Invoke runs a unary method. The caller's outgoing metadata becomes the handler's
// incoming metadata, as it would over a network. The handler gets a copy of req, since
// it may change its request.
func (c *localConn) Invoke(ctx context.Context, method string, req, reply any, _ ...grpc.CallOption) error {
	m, known := c.methods[method]
	if !known {
		return fmt.Errorf("unknown method %s", method)
	}
	sent, _ := metadata.FromOutgoingContext(ctx)
	ctx = metadata.NewIncomingContext(ctx, sent)
	if sent != nil { // otherwise the token would be forwarded to the leader
		ctx = metadata.NewOutgoingContext(ctx, nil)
	}
	resp, err := m.handler(m.service, ctx, func(into any) error {
		proto.Merge(into.(proto.Message), req.(proto.Message))
		return nil
	}, c.intercept)
	if err != nil {
		return idraftv1.FromStatus(err)
	}
	proto.Merge(reply.(proto.Message), resp.(proto.Message))
	return nil
}

func (*localConn) NewStream(_ context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, fmt.Errorf("%s is a stream, and local calls are unary", method)
}
