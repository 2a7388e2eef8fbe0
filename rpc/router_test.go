package rpc

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestALazyDeadlineEndsOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, ctx := time.Now(), withLazyTimeout(t.Context(), time.Second)
		defer ctx.release()
		time.Sleep(time.Second / 2)
		<-ctx.Done()
		if took := time.Since(began); took != time.Second || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.Errorf("it ended after %v with %v", took, ctx.Err())
		}
	})
}

// A child context that needed a goroutine to watch its parent would end a moment after
// the parent, and not by the time that release returns.
func TestAChildOfALazyDeadlineNeedsNoGoroutine(t *testing.T) {
	for range 100 {
		parent := withLazyTimeout(t.Context(), time.Hour)
		child, cancel := context.WithCancel(parent)
		parent.release()
		if child.Err() == nil {
			t.Fatal("the child outlived its parent")
		}
		cancel()
	}
}

// A pipe has no buffer, so to the writer it is a socket that has filled up.
func TestAForwardedCallEndsWithItsViewThoughTheLeaderReadsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		go func() {
			frames := http2.NewFramer(far, far)
			_, _ = far.Read(make([]byte, len(http2.ClientPreface)))
			go func() { _ = frames.WriteSettings() }()
			for { // until the request has arrived
				if frame, err := frames.ReadFrame(); err != nil || frame.Header().Type == http2.FrameData {
					return
				}
			}
		}()
		view, end := context.WithTimeout(t.Context(), time.Second)
		defer end()
		conn, err := newLeaderConn(view, func(context.Context) (net.Conn, error) { return near, nil })
		must.Succeed(t, err)

		began := time.Now()
		_, err = idraftv1.NewIDServiceClient(conn).Next(t.Context(), new(idraftv1.NextRequest))
		if took := time.Since(began); took != time.Second || !errors.Is(forwardError(cluster.Member{}, err), ids.ErrUnavailable) {
			t.Errorf("it ended after %v with %v", took, err)
		}
	})
}
