package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signalEcho is the time within which a signal counts as a copy of the one before. The command
// timeout, for one, signals both its child and the process group.
const signalEcho = 100 * time.Millisecond

// untilSignal returns a context that is cancelled by the first SIGINT or SIGTERM. A
// second signal ends the process.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		awaitAnother(signals)
		fmt.Fprintln(os.Stderr, "idraft: second signal: stopping at once")
		os.Exit(exitFailure)
	}()
	return ctx
}

// awaitAnother waits for a signal that is no echo of the one that has just come.
func awaitAnother(signals <-chan os.Signal) {
	for first := time.Now(); time.Since(first) < signalEcho; {
		<-signals
	}
}

// onHangup calls do at each SIGHUP, which then no longer ends the process. After stop has
// returned, do is not running and is not called again.
func onHangup(do func()) (stop func()) {
	signals, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, syscall.SIGHUP)
	go func() {
		defer close(done)
		for range signals {
			do()
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		<-done
	}
}

// untilHangup returns a context that also ends when the terminal is closed, unless the
// process was started with nohup.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
