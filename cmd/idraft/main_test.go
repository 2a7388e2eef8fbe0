package main

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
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

func TestAFailedWriteOfTheResultFailsTheCommand(t *testing.T) {
	for _, line := range []string{"version", "version -o json", "--help", "completion bash"} {
		var stderr strings.Builder
		p := quietProcess(strings.Fields(line)...)
		p.stdout, p.stderr = fullDisk{}, &stderr
		if code := run(t.Context(), p); code != exitFailure || !strings.Contains(stderr.String(), "cannot write the result") {
			t.Errorf("idraft %s: exit code %d, and %q", line, code, &stderr)
		}
	}
}

// Only the race detector can notice a missing lock in this test.
func TestAWriteErrorIsKeptAcrossGoroutines(t *testing.T) {
	stdout := &stickyErrorWriter{w: fullDisk{}}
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

func TestPercentNeverRoundsToZeroOrAHundred(t *testing.T) {
	for share, want := range map[float64]string{0: "0.00%", 1e-18: "<0.01%", 0.57: "57.00%", 0.999999: "99.99%", 1: "100.00%"} {
		if got := percent(share); got != want {
			t.Errorf("percent(%v) = %s, want %s", share, got, want)
		}
	}
}

func TestStatusDoesNotSayToWaitForAStalledMember(t *testing.T) {
	status := view.NewStatus(&idraftv1.StatusResponse{Cluster: "c", Members: []*idraftv1.MemberStatus{
		{Member: &idraftv1.Member{Name: "n1"}, Voter: true, Role: idraftv1.MemberRole_MEMBER_ROLE_LEADER, Ready: true},
		{Member: &idraftv1.Member{Name: "n2"}, Voter: true, Role: idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE},
		{Member: &idraftv1.Member{Name: "n3"}, Voter: true, Role: idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER, Stalled: true, Problem: "the cause"},
	}})
	var out strings.Builder
	must.Succeed(t, printTable(&out, func(t table) { statusTable(t, status) }))
	for _, want := range []string{`n3 +follower +stalled`, `n3: the cause`, `Waiting may not help`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("%q is missing from:\n%s", want, &out)
		}
	}
}

func TestBenchFailsOnADuplicateAndReportsSampling(t *testing.T) {
	var stdout, stderr strings.Builder
	result := bench.Result{Calls: 2, IDs: 2, Duplicates: 1, Sampled: true}
	err := reportBench(&process{stderr: &stderr}, &output{stdout: &stdout, format: "json"}, bench.Options{}, bench.Load{}, result)
	if err == nil || !strings.Contains(stdout.String(), `"duplicates": 1`) || !strings.Contains(stderr.String(), "sample") {
		t.Errorf("error %v after\n%s%s", err, &stdout, &stderr)
	}
}
