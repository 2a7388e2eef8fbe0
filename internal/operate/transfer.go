package operate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// chunkSize keeps a message well below gRPC's size limit.
const chunkSize = 256 << 10

// upload opens a stream, sends first, and then sends the plan's backup in messages made by
// wrap, raising each mark by its skip on the way.
func upload[Req, Resp any](ctx context.Context, open func(context.Context, ...grpc.CallOption) (grpc.ClientStreamingClient[Req, Resp], error),
	first *Req, plan *restorePlan, idleTimeout time.Duration, wrap func(data []byte) *Req,
) error {
	if _, err := plan.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	w := newIdleWatchdog(ctx, idleTimeout)
	defer w.stop()
	stream, err := open(w.ctx)
	if err != nil {
		return w.cause(err)
	}
	sendErr := stream.Send(first)
	out := bufio.NewWriterSize(writerFunc(func(data []byte) (int, error) {
		for chunk := range slices.Chunk(data, chunkSize) {
			if sendErr == nil {
				sendErr = stream.Send(wrap(slices.Clone(chunk)))
			}
			w.reset()
		}
		return len(data), sendErr
	}), chunkSize)
	if err = fsm.Recover(bufio.NewReader(plan.file), out, plan.recovery()); err == nil {
		err = out.Flush()
	}
	// Send returns io.EOF when the node has ended the stream. CloseAndRecv then gives
	// the reason.
	if err != nil && !errors.Is(sendErr, io.EOF) {
		return w.cause(err)
	}
	if _, err := stream.CloseAndRecv(); err != nil {
		return w.cause(err)
	}
	return nil
}

// receiveState opens a stream, returns its first message, which describes a state, and
// copies the data of the others to out.
func receiveState[Req, Resp any, M interface {
	*Resp
	proto.Message
	GetData() []byte
}](w *idleWatchdog, open func(context.Context, *Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Resp], error), request *Req, out io.Writer,
) (first M, err error) {
	stream, err := open(w.ctx, request)
	// A node sends empty messages while it prepares the state.
	for err == nil && proto.Size(first) == 0 {
		w.reset()
		first, err = stream.Recv()
	}
	if err != nil {
		return nil, w.cause(err)
	}
	w.reset()
	if _, err := out.Write(first.GetData()); err != nil {
		return nil, err
	}
	return first, receiveData(w, func() (M, error) { return stream.Recv() }, out)
}

// createScratch creates a temporary file for a state, which only its owner can read.
// discard removes it.
func createScratch() (file *os.File, discard func(), err error) {
	if file, err = os.CreateTemp("", "idraft-state-*"); err != nil {
		return nil, nil, fmt.Errorf("cannot create a temporary file; set TMPDIR to a directory with room for a backup: %w", err)
	}
	return file, func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}, nil
}

// overwrite empties file, has fill write to it, and leaves it ready to be read.
func overwrite(file *os.File, fill func() error) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	_, err := file.Seek(0, io.SeekStart)
	return err
}

// receiveData copies the data of a stream's remaining messages to out.
func receiveData[M interface{ GetData() []byte }](w *idleWatchdog, recv func() (M, error), out io.Writer) error {
	for {
		chunk, err := recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return w.cause(err)
		}
		w.timer.Stop() // time spent on our own disk must not count against the node
		if _, err := out.Write(chunk.GetData()); err != nil {
			return err
		}
		w.reset()
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// idleWatchdog cancels a stream on which nothing has moved for idleTimeout. A fixed
// deadline would not work, because a state may be of any size. Nor would waiting for
// an error, because a paused node keeps its connections open.
type idleWatchdog struct {
	ctx         context.Context
	cancel      context.CancelCauseFunc
	timer       *time.Timer
	idleTimeout time.Duration
}

func newIdleWatchdog(ctx context.Context, idleTimeout time.Duration) *idleWatchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(idleTimeout, func() {
		cancel(ids.ErrUnavailable.Errorf("it was silent for %v", idleTimeout.Round(time.Millisecond)))
	})
	return &idleWatchdog{ctx: ctx, cancel: cancel, timer: timer, idleTimeout: idleTimeout}
}

func (w *idleWatchdog) reset() { w.timer.Reset(w.idleTimeout) }

func (w *idleWatchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// cause returns the reason behind an error of the stream: why its context ended if it
// did, and otherwise the error that the node sent.
func (w *idleWatchdog) cause(err error) error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return idraftv1.FromStatus(err)
}
