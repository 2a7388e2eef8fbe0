package ids

import (
	"errors"
	"testing"
)

func TestNotesAndReasonsMayHoldJoinersAndScopesMayNot(t *testing.T) {
	scoped := Definition{Scoped: true}
	for _, text := range []string{"می\u200cخواهم", "👩\u200d💻"} {
		if err := errors.Join(CheckNote(text), CheckReason(text)); err != nil {
			t.Error(err)
		}
		if scoped.CheckChoice(text, 0) == nil {
			t.Errorf("%q is taken as a scope", text)
		}
	}
	for _, text := range []string{"a\u202eb", "a\u200bb", "a\nb"} {
		if CheckNote(text) == nil || CheckReason(text) == nil {
			t.Errorf("%q is taken", text)
		}
	}
}

func TestABlankReasonIsRefused(t *testing.T) {
	for _, reason := range []string{"", "  ", "\u00a0\u3000", " \u200d"} {
		if err := CheckReason(reason); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q: got %v", reason, err)
		}
	}
}
