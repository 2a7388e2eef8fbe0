package rpc

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// localConn makes unary calls within the process, through the same edge as a
// client's. So a token means the same on every front.
type localConn struct {
	edge    grpc.UnaryServerInterceptor
	methods map[string]localMethod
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

func (c *localConn) Invoke(ctx context.Context, method string, req, reply any, _ ...grpc.CallOption) error {
	m, known := c.methods[method]
	if !known {
		return fmt.Errorf("unknown method %s", method)
	}
	sent, _ := metadata.FromOutgoingContext(ctx)
	ctx = metadata.NewIncomingContext(ctx, sent)
	if sent != nil { // the token goes no further than this node
		ctx = metadata.NewOutgoingContext(ctx, nil)
	}
	resp, err := m.handler(m.service, ctx, func(into any) error {
		proto.Merge(into.(proto.Message), req.(proto.Message))
		return nil
	}, c.edge)
	if err != nil {
		return idraftv1.FromStatus(err)
	}
	proto.Merge(reply.(proto.Message), resp.(proto.Message))
	return nil
}

func (*localConn) NewStream(_ context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, fmt.Errorf("%s is a stream, and local calls are unary", method)
}
