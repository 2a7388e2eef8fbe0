package main

import (
	"testing"

	"github.com/idraft/idraft/internal/overlay"
)

// Catching the bugs takes minutes. This tells at once if a bug's edit no longer applies.
func TestEveryBugStillFitsTheSource(t *testing.T) {
	for _, b := range bugs {
		if _, err := overlay.Write("../../..", t.TempDir(), b.edits); err != nil {
			t.Errorf("%s: %v", b.name, err)
		}
	}
}
