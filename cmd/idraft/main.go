// Command idraft runs the nodes of an ID cluster and is their command-line client.
//
// Results go to standard output and all else to standard error. The exit code
// is 0 on success, 2 if the command line alone shows a mistake, and otherwise 1.
//
// This package holds only flags and output. Each group of commands has a file, and
// definition.go has the flags for the attributes of a sequence. They share these:
//
//	main.go       the command tree, running a command, and exit codes
//	usage.go      arguments, usage errors, help and completion
//	flags.go      the types of flag values, and rules between flags
//	variables.go  the IDRAFT_ environment variables
//	remote.go     the flags and the client for calling a cluster
//	output.go     tables, JSON, progress and prompts
//	signals.go    what SIGINT, SIGTERM and SIGHUP do
//	logging.go    the log of a node or an agent, and the file of the audit log
//	skips.go      the skips of a restore, a resume or an adoption
//	recovery.go   what those commands print
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"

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

		stdoutIsTerminal: isatty.IsTerminal(os.Stdout.Fd()),
	}))
}

func newRoot(p *process) *cobra.Command {
	root := group(&cobra.Command{
		Use:   "idraft",
		Short: "Hand out unique IDs from a Raft cluster",
		Long: `Hand out unique IDs from a Raft cluster.

Most flags can also be set by an IDRAFT_ environment variable, which each
command's help shows. A flag overrides its variable. An empty variable is ignored.`,
		Example: `  idraft dev          # a cluster on this machine
  idraft next demo    # an ID from it`,
		Version:           release.Version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return applyVariables(p, cmd) },
	})
	section(root, "Run", newDev(p), newServe(p), newAgent(p))
	section(root, "Use IDs", newSequence(p), newApply(p), newNext(p), newRange(p), newLookup(p), newLedger(p), newDecode(p))
	section(root, "Operate", newStatus(p), newCluster(p), newMember(p), newArchive(p), newSnapshot(p), newCert(p), newToken(p))
	section(root, "Move in and out", newImport(p), newExport(p))
	section(root, "Test", newChaos(p), newBench(p))
	root.AddCommand(newVersion(p))
	root.SetIn(p.stdin)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.SetVersionTemplate("idraft {{.Version}}\n")
	addHelp(root)
	addCompletion(root)
	walk(root, addVariablesToHelp)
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

// exitCode is the error of a command that has already printed its message. run exits
// with that code and prints nothing more.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// process is the environment of a command. Commands use it in place of package os, so
// that tests can run them in-process.
type process struct {
	args           []string // with the program first
	getenv         func(string) string
	stdin          io.Reader
	stdout, stderr io.Writer
	terminal       bool // whether a person can answer on stdin

	stdoutIsTerminal bool
}

// notef prints a line to standard error, where everything but results goes. Errors and
// warnings may quote a node or a store, so it passes on nothing that a terminal would act on.
func (p *process) notef(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", " "))
	}
	fmt.Fprintln(p.stderr, strings.Join(lines, "\n"))
}

// warn prints each of warnings to standard error.
func (p *process) warn(warnings []string) {
	for _, warning := range warnings {
		p.notef("Warning: %s", warning)
	}
}

// run carries out one command line and returns its exit code.
func run(ctx context.Context, p *process) int {
	stdout := &stickyErrorWriter{w: p.stdout}
	p.stdout = stdout
	root := newRoot(p)
	root.SetArgs(p.args[1:])

	// Any error that comes before a command's RunE has begun is a usage error: cobra
	// has refused a flag or an argument.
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
		err = checkSubcommand(cmd)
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
		p.notef("idraft: %v\nSee `idraft status`, and check --endpoints if no node answers. It is safe to try again.", err)
		return exitFailure
	default:
		p.notef("idraft: %v", err)
		return exitFailure
	}
}

// stickyErrorWriter remembers the first write error, so that run fails any command
// whose result was not written. It is safe for concurrent use, like the file that it
// wraps, because a goroutine that waits on stdin may outlive its command and then
// write.
type stickyErrorWriter struct {
	w   io.Writer
	mu  sync.Mutex
	err error
}

func (c *stickyErrorWriter) Write(b []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		n, c.err = c.w.Write(b)
	}
	return n, c.err
}

func (c *stickyErrorWriter) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func newVersion(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program",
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
