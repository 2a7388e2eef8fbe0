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
)

const (
	command = "github.com/idraft/idraft/cmd/idraft"

	// patience bounds every wait. It is there to end a failed test, and says
	// nothing about speed.
	patience     = 30 * time.Second
	pollInterval = 20 * time.Millisecond
	// defaultParallel does not follow the cores: the tests mostly wait for elections.
	defaultParallel = "4"
)

// scratch holds the binary and every data directory. Its path is short enough
// for a socket's.
var scratch string

func binary() string { return filepath.Join(scratch, "idraft") }

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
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

	args := []string{"build", "-buildvcs=false", "-o", binary()}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, command)...).CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

// atExit leaves a script, with arg as its $0, to a child that waits for its input
// to end, as it does even if this process panics, times out or is interrupted.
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
// sees only what is opened while a test runs.
var watchSources = sync.OnceValue(func() error {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", command).Output()
	for dir := range strings.Lines(string(out)) {
		if err == nil {
			_, err = os.ReadDir(strings.TrimSpace(dir))
		}
	}
	return err
})

// within returns a context for a call that is expected to end well before it does.
func within(t testing.TB) context.Context { return withinFor(t, patience) }

func withinFor(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls until check returns nil.
func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from: %s", part, got)
		}
	}
}
