package main

import (
	"os/signal"
	"syscall"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestHangupEndsDev(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) {
		t.Log("the tests run under nohup, where dev goes on too")
		return
	}
	ctx, cancel := untilHangup(t.Context())
	defer cancel()
	must.Succeed(t, syscall.Kill(syscall.Getpid(), syscall.SIGHUP))
	must.Eventually(t, "the context to end", must.Hold(func() bool { return ctx.Err() != nil }))
}
