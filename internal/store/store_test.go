package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func section(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func open(t *testing.T, url string) Store {
	t.Helper()
	s, err := Open(url)
	must.Succeed(t, err)
	return s
}

func read(t *testing.T, s Store, name string) string {
	t.Helper()
	reader, err := s.Open(t.Context(), name)
	must.Succeed(t, err)
	content, err := io.ReadAll(reader)
	must.Succeed(t, err)
	must.Succeed(t, reader.Close())
	return string(content)
}

func wantNames(t *testing.T, s Store, after string, want ...string) {
	t.Helper()
	objects, err := s.List(t.Context(), after)
	must.Succeed(t, err)
	var got []string
	for _, object := range objects {
		got = append(got, object.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("after %q: got %q, want %q", after, got, want)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// wantProblem wants an error that says nothing of whether an object exists, and holds each phrase.
func wantProblem(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil || errors.Is(err, ErrExists) || errors.Is(err, ErrNotFound) {
		t.Errorf("got %v, want a problem with %q", err, phrases)
		return
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}

// everyCall returns the errors of the four calls on objects.
func everyCall(ctx context.Context, s Store) []error {
	reader, openErr := s.Open(ctx, "a")
	if openErr == nil {
		reader.Close()
	}
	_, listErr := s.List(ctx, "")
	return []error{openErr, listErr, s.Create(ctx, "a", section("a")), s.Remove(ctx, "a")}
}

func TestMemoryConforms(t *testing.T) {
	conform(t, func(*testing.T) Store { return NewMemory(time.Now) })
}

func TestDirectoryConforms(t *testing.T) {
	conform(t, func(t *testing.T) Store { return open(t, "file://"+filepath.Join(t.TempDir(), "an archive")) })
}

func TestMemoryKeepsVirtualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewMemory(time.Now)
		time.Sleep(24 * time.Hour)
		must.Succeed(t, s.Create(t.Context(), "a", section("a")))
		must.Succeed(t, Probe(t.Context(), s, nil))
		if objects, _ := s.List(t.Context(), ""); len(objects) != 1 || !objects[0].Created.Equal(time.Now()) {
			t.Errorf("got %v at %v", objects, time.Now())
		}
	})
}

// conform checks what [Store] promises, each part on a new, empty store.
func conform(t *testing.T, fresh func(*testing.T) Store) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, Store)
	}{
		{"an object never changes", objectNeverChanges},
		{"content of any size", contentOfAnySize},
		{"short content", shortContentIsNotStored},
		{"listing", listingIsInOrder},
		{"racing creations", oneRacingCreationWins},
		{"bad names", badNamesAreRefused},
		{"ended context", endedContextStopsCalls},
		{"probe", probeLeavesNothing},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := fresh(t)
			must.Succeed(t, s.Prepare(t.Context()))
			test.run(t, s)
		})
	}
}

func objectNeverChanges(t *testing.T, s Store) {
	ctx := t.Context()
	_, err := s.Open(ctx, "a")
	wantIs(t, err, ErrNotFound)
	must.Succeed(t, s.Remove(ctx, "a"))

	must.Succeed(t, s.Create(ctx, "a", section("first")))
	wantIs(t, s.Create(ctx, "a", section("second")), ErrExists)
	must.Succeed(t, s.Prepare(ctx))
	if got := read(t, s, "a"); got != "first" {
		t.Errorf("got %q", got)
	}

	must.Succeed(t, s.Remove(ctx, "a"))
	_, err = s.Open(ctx, "a")
	wantIs(t, err, ErrNotFound)
	must.Succeed(t, s.Create(ctx, "a", section("third")))
	if got := read(t, s, "a"); got != "third" {
		t.Errorf("got %q", got)
	}
}

func contentOfAnySize(t *testing.T, s Store) {
	// The S3 client would send the largest in parts, if it were allowed to.
	for _, size := range []int{0, 1, 17 << 20} {
		name, want := fmt.Sprint("size-", size), make([]byte, size)
		rand.Read(want)
		content := io.NewSectionReader(bytes.NewReader(want), 0, int64(size))
		_, _ = content.Read(make([]byte, 1)) // the position must not matter
		must.Succeed(t, s.Create(t.Context(), name, content))
		wantIs(t, s.Create(t.Context(), name, content), ErrExists)
		if got := read(t, s, name); got != string(want) {
			t.Errorf("%s came back changed, with %d bytes", name, len(got))
		}
	}
}

func shortContentIsNotStored(t *testing.T, s Store) {
	wantProblem(t, s.Create(t.Context(), "a", io.NewSectionReader(strings.NewReader("short"), 0, 100)))
	wantNames(t, s, "")
}

func listingIsInOrder(t *testing.T, s Store) {
	wantNames(t, s, "")
	for _, name := range []string{"record-10", "record-02", "a b+c", "record-09"} {
		must.Succeed(t, s.Create(t.Context(), name, section(name)))
	}
	wantNames(t, s, "", "a b+c", "record-02", "record-09", "record-10")
	wantNames(t, s, "record-", "record-02", "record-09", "record-10")
	wantNames(t, s, "record-02", "record-09", "record-10")
	wantNames(t, s, "record-03", "record-09", "record-10")
	wantNames(t, s, "record-10")

	objects, err := s.List(t.Context(), "")
	must.Succeed(t, err)
	for _, object := range objects {
		if time.Since(object.Created).Abs() > time.Hour {
			t.Errorf("%s was created at %v", object.Name, object.Created)
		}
	}
}

func oneRacingCreationWins(t *testing.T, s Store) {
	for round := range 10 {
		name := fmt.Sprint("race-", round)
		content := func(writer int) string { return strings.Repeat(fmt.Sprint(writer), 10_000) }
		errs := make([]error, 8)
		var writers sync.WaitGroup
		for i := range errs {
			writers.Go(func() { errs[i] = s.Create(t.Context(), name, section(content(i))) })
		}
		writers.Wait()
		winner := slices.Index(errs, nil)
		if winner < 0 || read(t, s, name) != content(winner) {
			t.Fatalf("%s does not hold what a winner wrote: %v", name, errs)
		}
		for _, err := range slices.Delete(errs, winner, winner+1) {
			wantIs(t, err, ErrExists)
		}
	}
}

func badNamesAreRefused(t *testing.T, s Store) {
	for _, name := range []string{"", ".", "..", "../a", "a/b", "a\x00", tempPrefix + "a", strings.Repeat("a", 256)} {
		_, err := s.Open(t.Context(), name)
		wantIs(t, err, ids.ErrInvalid)
		wantIs(t, s.Create(t.Context(), name, section("a")), ids.ErrInvalid)
		wantIs(t, s.Remove(t.Context(), name), ids.ErrInvalid)
	}
}

func endedContextStopsCalls(t *testing.T, s Store) {
	must.Succeed(t, s.Create(t.Context(), "b", section("b")))
	ctx, cancel := context.WithCancel(t.Context())
	reader, err := s.Open(ctx, "b")
	must.Succeed(t, err)
	defer reader.Close()
	cancel()
	_, err = io.ReadAll(reader)
	wantIs(t, err, context.Canceled)
	for _, err := range everyCall(ctx, s) {
		wantIs(t, err, context.Canceled)
	}
	wantNames(t, s, "", "b")
}

func probeLeavesNothing(t *testing.T, s Store) {
	must.Succeed(t, Probe(t.Context(), s, nil))
	refusal := errors.New("another member does not see it")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantIs(t, Probe(ctx, s, func(name string) error {
		if !strings.HasPrefix(name, "probe-") {
			t.Errorf("the probe is named %s", name)
		}
		wantNames(t, s, "", name)
		cancel()
		return refusal
	}), refusal)
	wantNames(t, s, "")
}
