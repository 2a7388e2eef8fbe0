package rig

import (
	"testing"

	"github.com/idraft/idraft/chaos/internal/history"
)

func TestLogLinesThatRaiseAnAlarm(t *testing.T) {
	for line, want := range map[string]history.Claim{
		`level=WARN msg="this member's disk was put back" witness=n2`:    history.Rewound,
		`level=ERROR msg="the cluster is halted" cause="two histories"`:  history.Halted,
		`level=INFO msg=audit method=Create err="the cluster is halted"`: "",
	} {
		if got := claimIn(line); got != want {
			t.Errorf("claimIn(%q) is %q, want %q", line, got, want)
		}
	}
}

func TestLogLinesThatShowACrash(t *testing.T) {
	for line, want := range map[string]bool{
		`level=ERROR msg="panic in a handler" method=/idraft.v1.IDService/Range`: true,
		"panic: runtime error: index out of range":                               true,
		"fatal error: concurrent map writes":                                     true,
		"WARNING: DATA RACE":                                                     true,
		`level=WARN msg="lost the leader" was=n1`:                                false,
	} {
		if isCrash(line) != want {
			t.Errorf("isCrash(%q) is not %v", line, want)
		}
	}
}
