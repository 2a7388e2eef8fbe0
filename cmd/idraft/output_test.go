package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestPercentNeverRoundsToAnEnd(t *testing.T) {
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
	if err := printTable(&out, func(t table) { statusTable(t, status) }); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`n3 +follower +stalled`, `n3: the cause`, `Waiting may not help`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("%q is missing from:\n%s", want, &out)
		}
	}
}

func TestBenchFailsOnADuplicateAndOwnsUpToASample(t *testing.T) {
	var stdout, stderr strings.Builder
	result := bench.Result{Calls: 2, IDs: 2, Duplicates: 1, Sampled: true}
	err := reportBench(&process{stderr: &stderr}, &output{stdout: &stdout, format: "json"}, bench.Options{}, bench.Load{}, result)
	if err == nil || !strings.Contains(stdout.String(), `"duplicates": 1`) || !strings.Contains(stderr.String(), "sample") {
		t.Errorf("error %v after\n%s%s", err, &stdout, &stderr)
	}
}
