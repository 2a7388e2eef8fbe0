package main

import "testing"

// The hunt takes minutes; this tells at once when a change has unsettled a bug.
func TestEveryBugStillFitsTheSource(t *testing.T) {
	for _, b := range bugs {
		if _, err := b.apply("../../.."); err != nil {
			t.Errorf("%s: %v", b.name, err)
		}
	}
}
