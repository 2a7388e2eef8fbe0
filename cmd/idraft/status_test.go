package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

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
