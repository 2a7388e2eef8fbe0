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

// edge is what happens around every handler. Handlers return the errors of
// package ids, and never a status.
type edge struct {
	log     *slog.Logger
	observe observer
}

func (e edge) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	defer func(start time.Time) { e.observe(info.FullMethod, start, err) }(time.Now())
	defer e.finish(info.FullMethod, &err)
	return handler(ctx, req)
}

func (e edge) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer e.finish(info.FullMethod, &err)
	return handler(server, stream)
}

// finish also recovers a panic. A request that caused one would otherwise be
// retried on each node in turn, and stop them all.
func (e edge) finish(method string, err *error) {
	if cause := recover(); cause != nil {
		e.log.Error("panic in a handler", "method", method, "cause", cause, "stack", string(debug.Stack()))
		*err = errors.New("internal error: see the node's log")
	}
	*err = toStatus(*err)
}

func toStatus(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	return idraftv1.NewError(err).AsStatus().Err()
}
