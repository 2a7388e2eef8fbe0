package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/ports"
	"github.com/idraft/idraft/internal/process"
	"github.com/idraft/idraft/internal/s3test"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	command = "github.com/idraft/idraft/cmd/idraft"

	// callTimeout bounds a call to a node, or a node's exit. It is there to end a
	// failed test, and says nothing about speed.
	callTimeout = 30 * time.Second
	// defaultParallel does not depend on the number of cores, because the tests mostly
	// wait for elections.
	defaultParallel = "4"
)

// scratch holds the binary and every data directory. Its path is short enough
// for Unix sockets inside it, unlike that of t.TempDir.
var scratch string

func binary() string { return filepath.Join(scratch, "idraft") }

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if settings := os.Getenv(floodVariable); settings != "" {
		return runFlood(settings)
	}
	if err := flag.Set("test.parallel", defaultParallel); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "idraft-e2e-"); err != nil {
		return err
	}
	remove, err := atExit(`rm -rf "$0"`, scratch)
	if err != nil {
		return err
	}
	defer remove()

	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", binary()}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, command)...).CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

// atExit runs a shell script, with arg as its $0, when now is called or this process
// ends, even by a panic, a timeout or Ctrl-C. A child shell waits for its stdin to close
// and then runs the script, so it must outlive this process, unlike other children.
func atExit(script, arg string) (now func(), err error) {
	cmd := exec.Command("sh", "-c", "read -r _; "+script, arg)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		input.Close()
		_ = cmd.Wait()
	}, cmd.Start()
}

// watchSources makes the test cache depend on the binary's sources. The cache
// sees only the files that are opened while a test runs, and the build in TestMain
// opens them in another process.
var watchSources = sync.OnceValue(func() error {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", command).Output()
	for dir := range strings.Lines(string(out)) {
		if err == nil {
			_, err = os.ReadDir(strings.TrimSpace(dir))
		}
	}
	return err
})

// callContext returns a context that ends after callTimeout, or with the test.
func callContext(t testing.TB) context.Context { return contextWithTimeout(t, callTimeout) }

func contextWithTimeout(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// reserveAddresses returns loopback addresses that stay reserved until the test ends.
func reserveAddresses(t testing.TB, count int) []string {
	t.Helper()
	block, err := ports.Reserve(count)
	must.Succeed(t, err)
	t.Cleanup(block.Release)
	return block.Addresses
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from: %s", part, got)
		}
	}
}

// idraft prepares a run of the binary, without the user's IDRAFT_ variables and S3
// credentials. Start it through package process, so that it cannot outlive the tests.
func idraft(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary(), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "IDRAFT_") })
	cmd.Env = append(cmd.Env, s3test.NoCredentials()...)
	known, _ := filepath.Abs("testdata/known_races") // if this fails, the race detector complains
	cmd.Env = append(cmd.Env, "GORACE=halt_on_error=1 atexit_sleep_ms=0 suppressions='"+known+"'")
	return cmd
}

// startInBackground starts a command that is killed when the test ends. If the test
// has failed, it prints the command's output.
func startInBackground(t testing.TB, cmd *exec.Cmd) *process.Process {
	t.Helper()
	log := filepath.Join(t.TempDir(), "log")
	p, err := process.Start(cmd, process.Options{Log: log})
	must.Succeed(t, err)
	t.Cleanup(func() {
		p.Kill()
		if output, _ := os.ReadFile(log); t.Failed() {
			t.Logf("the output of %q:\n%s", cmd.Args, output)
		}
	})
	return p
}

// outcome is a command that has ended.
type outcome struct {
	t              testing.TB
	args           []string
	stdout, stderr string
	code           int
}

// runCLI runs a command to its end. Unless it has --timeout, each of its requests
// may take callTimeout.
func runCLI(t testing.TB, args ...string) outcome {
	t.Helper()
	return runProgram(t, binary(), 3*callTimeout, args...)
}

func runProgram(t testing.TB, program string, limit time.Duration, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := idraft(ctx, args...)
	cmd.Env = append(cmd.Env, "IDRAFT_TIMEOUT="+callTimeout.String())
	cmd.Path, cmd.Stdout, cmd.Stderr = program, &stdout, &stderr
	if err := process.Run(cmd); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		t.Fatalf("idraft %q did not end by itself: %v\n%s", args, err, &stderr)
	}
	return outcome{t: t, args: args, stdout: stdout.String(), stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
}

// succeeds returns the standard output, without its last newline.
func (o outcome) succeeds() string {
	o.t.Helper()
	if o.code != 0 {
		o.t.Fatalf("idraft %q exited with %d:\n%s%s", o.args, o.code, o.stdout, o.stderr)
	}
	return strings.TrimSuffix(o.stdout, "\n")
}

func (o outcome) prints(want string) {
	o.t.Helper()
	if got := o.succeeds(); got != want {
		o.t.Errorf("idraft %q printed %q, want %q", o.args, got, want)
	}
}

// fails wants exit code 1, no result, and each part in the message.
func (o outcome) fails(parts ...string) {
	o.t.Helper()
	if o.code != 1 || o.stdout != "" {
		o.t.Fatalf("idraft %q exited with %d, want 1 and no result:\n%s%s", o.args, o.code, o.stdout, o.stderr)
	}
	wantText(o.t, o.stderr, parts...)
}

func wantNext(t testing.TB, s *client.Sequence, want int64) {
	t.Helper()
	if id, err := s.Next(t.Context()); err != nil || id != want {
		t.Fatalf("Next gave %d, %v; want %d", id, err, want)
	}
}

func nextByStub(t testing.TB, n *node, sequence string) int64 {
	t.Helper()
	reply, err := n.stub().Next(callContext(t), &idraftv1.NextRequest{Sequence: sequence})
	must.Succeed(t, err)
	return reply.GetIds()[0]
}

func wantStatus(t testing.TB, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
	wantText(t, status.Convert(err).Message(), parts...)
}
