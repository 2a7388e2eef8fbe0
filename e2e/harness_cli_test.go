package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// idraft prepares a run of the binary that no IDRAFT_ variable of the user's reaches.
func idraft(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary(), args...)
	cmd.SysProcAttr = childAttributes()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "IDRAFT_") })
	known, _ := filepath.Abs("testdata/known_races") // a binary that cannot read it says so
	cmd.Env = append(cmd.Env, "GORACE=halt_on_error=1 atexit_sleep_ms=0 suppressions='"+known+"'")
	return cmd
}

// outcome is a command that has ended.
type outcome struct {
	t              testing.TB
	args           []string
	stdout, stderr string
	code           int
}

// runCLI runs a command to its end. Unless it has --timeout, each of its requests
// may take all our patience.
func runCLI(t testing.TB, args ...string) outcome {
	t.Helper()
	return runCLIFor(t, 3*patience, args...)
}

func runCLIFor(t testing.TB, limit time.Duration, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := idraft(ctx, args...)
	cmd.Env = append(cmd.Env, "IDRAFT_TIMEOUT="+patience.String())
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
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
