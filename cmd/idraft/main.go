// Command idraft runs the nodes of an ID cluster and is their command-line client.
//
// Results go to standard output and all else to standard error. The exit code
// is 0 on success, 2 if the command line alone shows a mistake, and otherwise 1.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/mattn/go-isatty"
)

func main() {
	os.Exit(run(untilSignal(), &process{
		args:     os.Args,
		getenv:   os.Getenv,
		stdin:    os.Stdin,
		stdout:   os.Stdout,
		stderr:   os.Stderr,
		terminal: isatty.IsTerminal(os.Stdin.Fd()),
	}))
}

// untilSignal returns a context that the first signal ends. A second one ends
// the process.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "idraft: second signal: stopping at once")
		os.Exit(exitFailure)
	}()
	return ctx
}
