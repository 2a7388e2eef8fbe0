package rig

import "testing"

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
