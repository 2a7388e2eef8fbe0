package e2e

import (
	"bytes"
	order "encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
)

// loggedText is put in a log entry, so that a test can find the entry on disk.
const loggedText = "a description to find in the log"

func TestADamagedDiskStopsOnlyItsNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "--election-timeout", "1s")
	victim := c.nodes[2]
	victim.flags = []string{"--snapshot-every", "8", "--log-level", "debug"}
	c.form()
	l := c.startLoad()
	victim.awaitSnapshot(8)
	victim.stop()
	victim.flags = nil // no further snapshot takes the entry out of the log
	victim.start()
	c.create("marked", ids.Unique, "--description", loggedText)
	must.Eventually(t, "the entry", func() error {
		content, err := os.ReadFile(filepath.Join(victim.dir, "raft.db"))
		if err == nil && !bytes.Contains(content, []byte(loggedText)) {
			return errors.New("it is not in the log")
		}
		return err
	})
	victim.stop()

	const replace = "never put an older copy"
	for _, d := range []struct {
		name, file  string
		damage      func([]byte) []byte // nil removes the file
		cause, cure string
	}{
		{"flipped bit in the log", "raft.db", flipLoggedText, "has a bad checksum", replace},
		{"newest meta page", "raft.db", flipNewestMeta, "meta page", replace},
		{"empty log", "raft.db", func([]byte) []byte { return nil }, "cut short", replace},
		{"cut log", "raft.db", func(b []byte) []byte { return b[:3*os.Getpagesize()] }, "cut short", replace},
		{"missing log", "raft.db", nil, "missing", replace},
		{"flipped bit in the snapshot", "snapshots/*/state.bin", flipMiddle, "snapshot", replace},
		{"missing snapshot", "snapshots/*/meta.json", nil, "snapshot", replace},
		{"newer format", "format", func([]byte) []byte { return []byte("idraft data directory, format 999\n") }, "format 999", "run the release that wrote it"},
	} {
		t.Run(d.name, func(t *testing.T) {
			damaged := *victim
			damaged.dir = filepath.Join(t.TempDir(), "data")
			must.Succeed(t, os.CopyFS(damaged.dir, os.DirFS(victim.dir)))
			paths, err := filepath.Glob(filepath.Join(damaged.dir, d.file))
			must.Succeed(t, err)
			for _, path := range paths {
				if d.damage == nil {
					must.Succeed(t, os.Remove(path))
				} else {
					rewriteFile(t, path, path, d.damage)
				}
			}
			// A supervisor would restart the node, and the second start must fail in the same way.
			for range 2 {
				runCLI(t, damaged.args()...).fails(d.cause, d.cure)
			}
		})
	}
	l.finish()
}

func TestAFailedWriteStopsOnlyItsNode(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t)
	l := c.startLoad()
	victim := c.nodes[2]
	victim.stop()

	// Past this size a write fails as it does on a full disk. It counts in blocks
	// of 512 bytes, or of 1024 in some shells.
	cmd := exec.CommandContext(callContext(t), "sh", append([]string{"-c", `ulimit -f 256 && exec "$@"`, "sh", binary()}, victim.args()...)...)
	cmd.Env = idraft(t.Context()).Env
	var output strings.Builder
	cmd.Stderr = &output
	if err := process.Run(cmd); cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("got %v, want exit code 1:\n%s", err, &output)
	}
	wantText(t, output.String(), "file too large", "free space", "restart the node")
	l.progress()

	victim.start()
	c.awaitReady()
	l.finish()
	c.awaitSameState()
}

func rewriteFile(t testing.TB, from, to string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(from)
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(to, change(content), 0o600))
}

func flipMiddle(content []byte) []byte {
	content[len(content)/2] ^= 1
	return content
}

// flipLoggedText changes every copy, since free pages hold old ones.
func flipLoggedText(content []byte) []byte {
	flipped := flipMiddle([]byte(loggedText))
	return bytes.ReplaceAll(content, []byte(loggedText), flipped)
}

// flipNewestMeta damages the newer of bbolt's two meta pages. Left to itself, bbolt would
// fall back to the older page and silently lose the last commit.
func flipNewestMeta(content []byte) []byte {
	const transaction = 64 // the offset of the transaction ID in a meta page
	newest, other := content[transaction:], content[os.Getpagesize()+transaction:]
	if order.NativeEndian.Uint64(other) > order.NativeEndian.Uint64(newest) {
		newest = other
	}
	newest[0] ^= 1
	return content
}
