package store

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must.Succeed(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if strings.Join(got, " ") != strings.Join(want, " ") {
		t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "site", "archive")
	s := open(t, "file://"+dir)
	must.Succeed(t, s.Prepare(t.Context()))
	must.Succeed(t, s.Create(t.Context(), "a", section("a")))
	wantIs(t, s.Create(t.Context(), "a", section("a")), ErrExists)
	wantFiles(t, dir, "a")
	for path, want := range map[string]fs.FileMode{filepath.Dir(dir): 0o700, dir: 0o700, filepath.Join(dir, "a"): 0o600} {
		info, err := os.Stat(path)
		must.Succeed(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", path, got, want)
		}
	}
}

func TestAMissingDirectoryIsNotAnEmptyOne(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "archive")
	s := open(t, "file://"+dir)
	for _, err := range everyCall(t.Context(), s) {
		wantProblem(t, err, dir+" does not exist", "mount")
	}
	wantFiles(t, parent)

	must.Succeed(t, os.WriteFile(dir, nil, 0o600))
	for _, err := range append(everyCall(t.Context(), s), s.Prepare(t.Context())) {
		wantProblem(t, err, dir+" is not a directory", "move away")
	}
}

func TestOnlyStaleTemporaryFilesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{tempPrefix + "stale": 2 * staleAfter, tempPrefix + "live": 0, "old": 2 * staleAfter} {
		path := filepath.Join(dir, name)
		must.Succeed(t, os.WriteFile(path, nil, 0o600))
		must.Succeed(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}
	must.Succeed(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	s := open(t, "file://"+dir)
	wantNames(t, s, "", "old")
	must.Succeed(t, s.Create(t.Context(), "a", section("a")))
	wantFiles(t, dir, tempPrefix+"live", "a", "lost+found", "old")
}

// On NFS, a link whose reply was lost is repeated, and then finds the name taken.
func TestARepeatedLinkSucceeds(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	must.Succeed(t, err)
	defer root.Close()
	must.Succeed(t, root.WriteFile("ours", nil, 0o600))
	must.Succeed(t, root.WriteFile("theirs", nil, 0o600))
	must.Succeed(t, link(root, "ours", "a"))
	must.Succeed(t, link(root, "ours", "a"))
	wantIs(t, link(root, "theirs", "a"), ErrExists)

	// No file system links a directory, and the refusal is that of one which links nothing.
	must.Succeed(t, root.Mkdir("dir", 0o700))
	wantIs(t, link(root, "dir", "b"), errNoHardLinks)
}

func TestFileSystemErrorsHaveACauseAndACure(t *testing.T) {
	d := &directory{path: "/mnt/archive"}
	for cause, want := range map[error][]string{
		syscall.ENOSPC: {"is full", "add space"},
		syscall.EDQUOT: {"is full", "add space"},
		syscall.EROFS:  {"read-only", "mount it for writing"},
		syscall.EACCES: {"permission denied", "same user ID"},
		syscall.ESTALE: {"out of date", "mount it again"},
		syscall.EIO:    {"input/output error", "kernel's log"},
		errNoHardLinks: {"no hard links", "S3 bucket"},
	} {
		err := d.explain(&fs.PathError{Op: "write", Path: tempPrefix + "x", Err: cause})
		wantProblem(t, err, append(want, d.path)...)
	}
}

// hungContent stands for a write that hangs until it is released.
type hungContent struct{ entered, release chan struct{} }

func (h hungContent) ReadAt(p []byte, _ int64) (int, error) {
	h.entered <- struct{}{}
	<-h.release
	return len(p), nil
}

func awaitStuck(t *testing.T, dir string, want int) {
	t.Helper()
	must.Eventually(t, "the count of stuck calls", must.Hold(func() bool { return stuck.add(dir, 0) == want }))
}

func TestStuckCallsAreGivenUpOnAndBounded(t *testing.T) {
	dir := t.TempDir()
	hung := hungContent{make(chan struct{}), make(chan struct{})}
	for range maxStuck {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-hung.entered
			cancel()
		}()
		wantIs(t, open(t, "file://"+dir).Create(ctx, "a", io.NewSectionReader(hung, 0, 1)), context.Canceled)
	}
	awaitStuck(t, dir, maxStuck)
	s := open(t, "file://"+dir)
	for _, err := range everyCall(t.Context(), s) {
		wantProblem(t, err, "does not answer", "check its mount")
	}
	wantNames(t, open(t, "file://"+t.TempDir()), "")

	close(hung.release)
	awaitStuck(t, dir, 0)
	wantFiles(t, dir)
	must.Succeed(t, s.Create(t.Context(), "a", section("a")))
}

// A named pipe hangs in open until it has a writer, and then in read.
func TestAHungOpenOrReadIsGivenUpOn(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "a")
	must.Succeed(t, syscall.Mkfifo(pipe, 0o600))
	s := open(t, "file://"+dir)

	short, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := s.Open(short, "a")
	wantIs(t, err, context.DeadlineExceeded)

	writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
	must.Succeed(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reader, err := s.Open(ctx, "a")
	must.Succeed(t, err)
	defer reader.Close()
	time.AfterFunc(10*time.Millisecond, cancel)
	_, err = io.ReadAll(reader)
	wantIs(t, err, context.Canceled)

	must.Succeed(t, writer.Close())
	awaitStuck(t, dir, 0)
}
