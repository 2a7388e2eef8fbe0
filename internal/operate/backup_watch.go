package operate

import (
	"context"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// streamWatch ends a stream that falls silent. A deadline would not do, since a
// state may be of any size, and a paused node keeps its connections open.
type streamWatch struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	silence time.Duration
}

func watchStream(ctx context.Context, silence time.Duration) *streamWatch {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(silence, func() {
		cancel(ids.ErrUnavailable.Errorf("it was silent for %v", silence.Round(time.Millisecond)))
	})
	return &streamWatch{ctx: ctx, cancel: cancel, timer: timer, silence: silence}
}

func (w *streamWatch) extend() { w.timer.Reset(w.silence) }

func (w *streamWatch) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// explain returns why the stream gave err.
func (w *streamWatch) explain(err error) error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return idraftv1.FromStatus(err)
}
