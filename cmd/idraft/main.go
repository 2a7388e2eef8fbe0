// Command idraft runs the nodes of an ID cluster and is their command-line client.
//
// Results go to standard output and all else to standard error. The exit code
// is 0 on success, 2 if the command line alone shows a mistake, and otherwise 1.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/release"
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

func newRoot(p *process) *cobra.Command {
	root := group(&cobra.Command{
		Use:   "idraft",
		Short: "Hand out unique IDs from a Raft cluster",
		Long: `Hand out unique IDs from a Raft cluster.

Each command's help names the IDRAFT_ variables that stand in for its flags.
A flag wins over its variable, and an empty variable counts as unset.`,
		Example: `  idraft dev          # a cluster on this machine
  idraft next demo    # an ID from it`,
		Version:           release.Version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return applyVariables(p, cmd) },
	})
	section(root, "Run", newDev(p), newServe(p), newAgent(p))
	section(root, "Use IDs", newSequence(p), newNext(p), newRange(p), newLookup(p), newDecode(p))
	section(root, "Operate", newStatus(p), newCluster(p), newMember(p), newSnapshot(p), newCert(p), newToken(p))
	section(root, "Move in and out", newImport(p), newExport(p))
	section(root, "Test", newChaos(p), newBench(p))
	root.AddCommand(newVersion(p))
	root.SetIn(p.stdin)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.SetVersionTemplate("idraft {{.Version}}\n")
	addHelp(root)
	addCompletion(root)
	walk(root, bindVariables)
	return root
}

// section adds commands that the help lists under one title.
func section(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// walk visits cmd and every command under it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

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

func newVersion(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the release of this program",
		Example: "  idraft version -o json",
		Args:    arguments(),
	}
	out := addOutput(p, cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		version, platform := release.Version(), runtime.GOOS+"/"+runtime.GOARCH
		return out.print(map[string]string{"version": version, "go": runtime.Version(), "platform": platform}, func(t table) {
			t.row("idraft " + version + " (" + runtime.Version() + ", " + platform + ")")
		})
	}
	return cmd
}
