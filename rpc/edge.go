package rpc

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// edge is what happens around every call of a client. Handlers return the errors
// of package ids, and never a status.
type edge struct {
	log     *slog.Logger
	gate    *gate
	audit   *auditor
	metrics *metrics
}

// unary also serves each message of the batching stream.
func (e *edge) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	defer func(start time.Time) { e.metrics.observe(info.FullMethod, start, err) }(time.Now())
	defer finish(e.log, info.FullMethod, &err)
	if err := e.gate.enter(); err != nil {
		return nil, err
	}
	defer e.gate.leave()
	rights, err := e.gate.admit(ctx, info.FullMethod, req)
	if err == nil {
		resp, err = handler(ctx, req)
	}
	e.audit.record(ctx, rights, info.FullMethod, req, err)
	return resp, err
}

func (e *edge) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer finish(e.log, info.FullMethod, &err)
	rights, err := e.gate.admit(stream.Context(), info.FullMethod, nil)
	if err == nil {
		err = handler(server, stream)
	}
	e.audit.record(stream.Context(), rights, info.FullMethod, nil, err)
	return err
}

// forwardedEdge is for calls that another member has admitted and counted.
func forwardedEdge(log *slog.Logger) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		defer finish(log, info.FullMethod, &err)
		return handler(ctx, req)
	}
}

// finish turns an error into a status, and recovers a panic: a request that
// caused one would otherwise be retried on each node in turn, and stop them all.
func finish(log *slog.Logger, method string, err *error) {
	if cause := recover(); cause != nil {
		log.Error("panic in a handler", "method", method, "cause", cause, "stack", string(debug.Stack()))
		*err = errors.New("internal error: see the node's log")
	}
	if _, isStatus := status.FromError(*err); !isStatus {
		*err = idraftv1.NewError(*err).AsStatus().Err()
	}
}
