package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
)

const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

// exitCode ends a command that has said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// process is all that a command knows of its surroundings, so that tests can
// run one in-process.
type process struct {
	args           []string // with the program first
	getenv         func(string) string
	stdin          io.Reader
	stdout, stderr io.Writer
	terminal       bool // whether a person can answer on stdin
}

// notef tells the user something that is not a result.
func (p *process) notef(format string, args ...any) {
	fmt.Fprintf(p.stderr, format+"\n", args...)
}

// warn passes on what the cluster thinks the user should know.
func (p *process) warn(warnings []string) {
	for _, warning := range warnings {
		p.notef("Warning: %s", warning)
	}
}

// run carries out one command line and returns its exit code.
func run(ctx context.Context, p *process) int {
	stdout := &checkedWriter{w: p.stdout}
	p.stdout = stdout
	root := newRoot(p)
	root.SetArgs(p.args[1:])

	// Whatever cobra refuses before a command begins is wrong usage.
	begun := false
	walk(root, func(cmd *cobra.Command) {
		body := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			begun = true
			return body(cmd, args)
		}
	})

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = mistyped(cmd)
	}
	var code exitCode
	switch lost := stdout.failure(); {
	case lost != nil:
		p.notef("idraft: cannot write the result: %v", lost)
		return exitFailure
	case err == nil:
		return exitSuccess
	case errors.As(err, &code):
		return int(code)
	case !begun || errors.As(err, new(usageError)):
		p.notef("idraft: %v\nSee '%s --help'.", err, cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil:
		p.notef("idraft: interrupted: %v", err)
		return exitFailure
	case errors.Is(err, ids.ErrUnavailable):
		p.notef("idraft: %v\nCheck --endpoints, and that a majority of the nodes is running. It is safe to try again.", err)
		return exitFailure
	default:
		p.notef("idraft: %v", err)
		return exitFailure
	}
}

// checkedWriter keeps the first error for run to report, so that no command
// can lose a result and still succeed. Like the file that it wraps, it is safe
// for concurrent use: a goroutine that waits on stdin may outlive its command.
type checkedWriter struct {
	w   io.Writer
	mu  sync.Mutex
	err error
}

func (c *checkedWriter) Write(b []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		n, c.err = c.w.Write(b)
	}
	return n, c.err
}

func (c *checkedWriter) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}
