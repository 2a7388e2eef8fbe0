package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func quietProcess(args ...string) *process {
	return &process{
		args:   append([]string{"idraft"}, args...),
		getenv: func(string) string { return "" },
		stdout: io.Discard,
		stderr: io.Discard,
	}
}

func TestEveryCommandKeepsTheConventions(t *testing.T) {
	walk(newRoot(quietProcess()), func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s: no example of it in its help", cmd.CommandPath())
		}
		if cmd.RunE == nil {
			t.Errorf("%s: no RunE, which run needs to tell failure from wrong usage", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if kind := flag.Value.Type(); kind == "int64" || kind == "uint64" {
				t.Errorf("%s --%s: pflag's numbers read 010 as octal; use number", cmd.CommandPath(), flag.Name)
			}
		})
	})
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestALostResultIsAFailure(t *testing.T) {
	for _, line := range []string{"version", "version -o json", "--help", "completion bash"} {
		var stderr strings.Builder
		p := quietProcess(strings.Fields(line)...)
		p.stdout, p.stderr = fullDisk{}, &stderr
		if code := run(t.Context(), p); code != exitFailure || !strings.Contains(stderr.String(), "cannot write the result") {
			t.Errorf("idraft %s: exit code %d, and %q", line, code, &stderr)
		}
	}
}

// The race detector is what sees a missing lock here.
func TestALostResultIsKeptAcrossGoroutines(t *testing.T) {
	stdout := &checkedWriter{w: fullDisk{}}
	var writers sync.WaitGroup
	for range 2 {
		writers.Go(func() { fmt.Fprintln(stdout, "late") })
	}
	early := stdout.failure()
	writers.Wait()
	if last := stdout.failure(); !errors.Is(last, syscall.ENOSPC) || (early != nil && !errors.Is(early, last)) {
		t.Errorf("got %v and then %v, want a full disk", early, last)
	}
}

func TestInvocation(t *testing.T) {
	for program, want := range map[string]string{
		"idraft":                           "idraft",
		"./idraft":                         "./idraft",
		"/opt/id-d/idraft":                 "/opt/id-d/idraft",
		"/tmp/go-build123/b001/exe/idraft": "go run ./cmd/idraft",
		"/cache/ab/" + strings.Repeat("ab", 32) + "-d/idraft": "go run ./cmd/idraft",
	} {
		if got := invocation(program); got != want {
			t.Errorf("invocation(%q) = %q, want %q", program, got, want)
		}
	}
}
