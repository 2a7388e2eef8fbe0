// Package must ends a test whose setup fails or whose condition never holds.
package must

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/poll"
)

// Timeout bounds a wait for something that is expected to happen. It is long
// enough that a busy machine changes no verdict.
const Timeout = time.Minute

// Succeed fails the test unless err is nil.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls until check returns nil, and fails the test after [Timeout].
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	Succeed(t, poll.Until(context.Background(), Timeout, what, check))
}

// Hold turns a condition into a check for [Eventually] or [poll.Until].
func Hold(condition func() bool) func() error {
	return func() error {
		if !condition() {
			return errors.New("it has not happened")
		}
		return nil
	}
}
