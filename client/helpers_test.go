package client

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/idraft/idraft/internal/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// runVirtual is t.Run in virtual time.
func runVirtual(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func connect(t testing.TB, config Config, nodes ...*fakeNode) *Client {
	t.Helper()
	for _, n := range nodes {
		config.Endpoints, config.Dial = append(config.Endpoints, n.endpoint), n.dial
	}
	c, err := New(config)
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, c.Close()) })
	return c
}

func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want one that matches %q", err, target)
		}
	}
}

func wantErrorText(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func next(t testing.TB, s *Sequence) int64 {
	t.Helper()
	id, err := s.Next(t.Context())
	must.Succeed(t, err)
	return id
}

func nextError(ctx context.Context, s *Sequence) error {
	_, err := s.Next(ctx)
	return err
}

// nextAsync calls Next in a goroutine.
func nextAsync(ctx context.Context, s *Sequence) <-chan error {
	result := make(chan error, 1)
	go func() { result <- nextError(ctx, s) }()
	return result
}

func awaitQueued(t testing.TB, c *Client, n int) {
	t.Helper()
	must.Eventually(t, "callers to queue", must.Hold(func() bool { return c.batcher.queued() == n }))
}

// awaitRefills waits until no refill of s is in flight.
func awaitRefills(s *Sequence) {
	for {
		s.buffer.mu.Lock()
		f := s.buffer.refilling
		s.buffer.mu.Unlock()
		if f == nil {
			return
		}
		<-f.done
	}
}
