package idrafttest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/idraft/idraft/idrafttest"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/redisclient"
)

// A user's tests may look for leaks too.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const sequences = "testdata/sequences.yaml"

func TestEachClusterServesEveryFrontFromTheStart(t *testing.T) {
	for _, name := range []string{"one", "two", "three"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := idrafttest.New(t, sequences)
			if id, err := cluster.Client.Sequence("orders").Next(t.Context()); id != 1000 || err != nil {
				t.Errorf("gRPC: got %d, %v", id, err)
			}

			reply, err := http.Post(cluster.HTTP[0]+"/v1/sequences/orders/next", "", nil)
			must.Succeed(t, err)
			defer reply.Body.Close()
			if body, err := io.ReadAll(reply.Body); !strings.Contains(string(body), "1001") {
				t.Errorf("HTTP: got %s, %v", body, err)
			}

			redis := redisclient.Client{Address: cluster.Redis[0]}
			defer redis.Close()
			if id, err := redis.Do(t.Context(), redisclient.Command("INCR", "new")); id != 1 || err != nil {
				t.Errorf("Redis: got %d, %v", id, err)
			}
		})
	}
}

func TestNothingStaysOnDisk(t *testing.T) {
	conflicting, temporary := filepath.Join(t.TempDir(), "other.yaml"), t.TempDir()
	must.Succeed(t, os.WriteFile(conflicting, []byte("sequences: [{name: orders}]"), 0o600))
	t.Setenv("TMPDIR", temporary)
	wantEntries := func(when string, want int) {
		t.Helper()
		if found, err := os.ReadDir(temporary); len(found) != want || err != nil {
			t.Errorf("%s: found %v, %v", when, found, err)
		}
	}

	cluster := idrafttest.New(t) // which closes it a second time
	wantEntries("while it runs", 1)
	must.Succeed(t, cluster.Close())
	wantEntries("after Close", 0)

	if _, err := idrafttest.Start(t.Context(), "testdata/missing.yaml"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file: got %v", err)
	}
	if _, err := idrafttest.Start(t.Context(), sequences, conflicting); err == nil || !strings.Contains(err.Error(), "other.yaml:1: ") {
		t.Errorf("files that conflict: got %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := idrafttest.Start(cancelled); err == nil {
		t.Error("a cancelled start succeeded")
	}
	wantEntries("after starts that failed", 0)
}
