package rpc

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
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
