package operate

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// patientAttempt is longer than a node works on one call.
const patientAttempt = 10 * time.Second

// patientAdmin returns a stub for the calls in which a node probes a store. The client gives
// a first attempt one second, so as to get past a paused node, and a node that ran out of that
// time would report a distant store as out of reach. timeout bounds each call with its retries.
func patientAdmin(c *client.Client, timeout time.Duration) idraftv1.AdminServiceClient {
	return idraftv1.NewAdminServiceClient(patientConn{c.Conn(), timeout})
}

type patientConn struct {
	grpc.ClientConnInterface
	timeout time.Duration
}

// Invoke repeats a call for as long as it ends with ErrUnavailable.
func (c patientConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var cause error
	for {
		err := c.attempt(ctx, method, request, reply, options)
		if !errors.Is(err, ids.ErrUnavailable) {
			return err
		}
		// An attempt that the timeout has cut short says less than the one before it.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		select {
		case <-time.After(roundPause):
		case <-ctx.Done():
			return cause
		}
	}
}

// attempt sends the call as a stream of one message, which is the same on the wire, and to
// which the client applies no timeout of its own.
func (c patientConn) attempt(ctx context.Context, method string, request, reply any, options []grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, patientAttempt)
	defer cancel()
	stream, err := c.NewStream(ctx, new(grpc.StreamDesc), method, options...)
	if err != nil {
		return err
	}
	// After io.EOF, RecvMsg gives the reason.
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return idraftv1.FromStatus(err)
	}
	return idraftv1.FromStatus(stream.RecvMsg(reply))
}
