package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// buildNextRelease returns a binary in which deleting a sequence is a command
// of version 2.
func buildNextRelease(t *testing.T) string {
	t.Helper()
	original, err := filepath.Abs("../fsm/entry.go")
	must.Succeed(t, err)
	source, err := os.ReadFile(original)
	must.Succeed(t, err)
	for _, before := range []string{`(NewestVersion Version = )1`, `(opDelete: +\{)1`} {
		pattern := regexp.MustCompile(before)
		if !pattern.Match(source) {
			t.Fatalf("%s does not match %s", original, before)
		}
		source = pattern.ReplaceAll(source, []byte("${1}2"))
	}
	dir := t.TempDir()
	changed, overlay, built := filepath.Join(dir, "entry.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "idraft")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(changed, source, 0o600))
	must.Succeed(t, os.WriteFile(overlay, replacements, 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-overlay", overlay, "-o", built, command).CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	return built
}

// rollTo restarts the node from the given binary as an operator would: it stops
// it, starts it, and waits for /readyz.
func (n *node) rollTo(path string) {
	n.t.Helper()
	n.stop()
	n.program = path
	n.start()
	n.awaitReadyz(http.StatusOK)
}

func (n *node) awaitCommandVersion(want uint32) {
	n.t.Helper()
	eventually(n.t, fmt.Sprint("command version ", want), func() error {
		if got := n.status().GetCommandVersion(); got != want {
			return fmt.Errorf("%s says %d", n.name, got)
		}
		return nil
	})
}

func TestARollingRestartFailsNoCall(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.startLoad()
	for _, n := range c.nodes {
		n.rollTo(binary())
	}
	l.finish()
	c.awaitSameState()
}

func TestARollingUpgradeFailsNoCallAndCanBeUndoneUntilItIsUsed(t *testing.T) {
	t.Parallel()
	next := buildNextRelease(t)
	c := startCluster(t, 3)
	c.create("doomed", ids.Unique)
	l := c.startLoad()
	first, last := c.nodes[0], c.nodes[2]

	// A new leader proposes nothing that an old member would not understand.
	for _, n := range c.except(last) {
		n.rollTo(next)
	}
	c.cli("member", "transfer-leader", first.name).succeeds()
	c.cli("sequence", "delete", "doomed", "--yes").fails("version", last.name)
	l.progress()

	// Nothing new has been used, so there is a way back.
	last.rollTo(next)
	last.awaitCommandVersion(1)
	first.rollTo(binary())
	l.progress()
	first.rollTo(next)

	eventually(t, "the delete to be allowed", func() error {
		if o := c.cli("sequence", "delete", "doomed", "--yes"); o.code != 0 {
			return fmt.Errorf("%s", o.stderr)
		}
		return nil
	})
	last.awaitCommandVersion(2)
	last.stop()
	runCLI(t, last.args()...).fails("command version 2", "release")
	l.finish()
}
