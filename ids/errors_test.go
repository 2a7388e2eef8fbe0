package ids

import (
	"errors"
	"io"
	"testing"
)

func TestErrorfMatchesItsReasonAndCause(t *testing.T) {
	err := ErrUnavailable.Errorf("node %d: %w", 2, io.EOF)
	if err.Error() != "node 2: EOF" || !errors.Is(err, ErrUnavailable) || !errors.Is(err, io.EOF) || errors.Is(err, ErrInvalid) {
		t.Errorf("got %#v", err)
	}
	var reason Reason
	if !errors.As(ErrLimit.Errorf("%w", err), &reason) || reason != ErrLimit {
		t.Errorf("the reason is %q, want the outer one", reason)
	}
}
