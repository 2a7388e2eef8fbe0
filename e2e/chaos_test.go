package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Not parallel: a run that is starved of the processor is inconclusive.
func TestChaosShortRun(t *testing.T) {
	must(t, watchSources())
	dir := filepath.Join(t.TempDir(), "run")
	run := runCLIFor(t, 3*patience, "chaos", "--duration", "12s", "--seed", "1", "--out", dir,
		"--faults", "clock,delay,partition,pause,restart,kill,power")
	if run.code != 0 {
		t.Fatalf("exit code %d:\n%s%s", run.code, run.stdout, run.stderr)
	}
	result := readResult(t, dir)
	if result.Verdict != "valid" || result.FaultsTook == 0 || result.Terms < 2 {
		t.Errorf("a run with nothing to show: %+v", result)
	}
	page, err := os.ReadFile(filepath.Join(dir, "report.html"))
	must(t, err)
	wantText(t, string(page), "<svg", "partition")

	runCLI(t, "chaos", "check", dir).prints(run.succeeds())
	must(t, os.Truncate(filepath.Join(dir, "history.ops"), 4600))
	runCLI(t, "chaos", "check", dir).fails("history.ops", "does not hold")
}

func TestChaosBadDisksAndMembers(t *testing.T) {
	run := runCLIFor(t, 6*patience, "chaos", "--duration", "8s", "--seed", "1", "--out", t.TempDir(), "--faults", "disk-full,member,wipe,corrupt")
	wantText(t, run.succeeds(), "VALID")
}

func TestChaosDrill(t *testing.T) {
	wantText(t, runCLIFor(t, 3*patience, "chaos", "--drill", "--duration", "6s", "--out", t.TempDir()).succeeds(), "VALID")

	run := runCLIFor(t, 3*patience, "chaos", "--drill", "--skip", "0", "--duration", "4s", "--out", t.TempDir())
	if caught := strings.Contains(run.stdout, "  backwards ") || strings.Contains(run.stdout, "  no-overlap "); run.code != 1 || !caught {
		t.Errorf("a restore without a skip gave exit code %d:\n%s%s", run.code, run.stdout, run.stderr)
	}
}

func TestChaosOnTheUsersCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.cli("sequence", "create", "orders").succeeds()
	dir := t.TempDir()
	wantText(t, c.cli("chaos", "--duration", "3s", "--out", dir).succeeds(), "VALID")

	c.cli("next", "orders").prints("1")
	if list := c.cli("sequence", "list").succeeds(); strings.Contains(list, "chaos-") {
		t.Errorf("the run left its sequences behind:\n%s", list)
	}
}

func TestChaosKeepsOutOfAForeignDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "nodes"), 0o700))
	runCLI(t, "chaos", "--out", dir).fails("not empty")
}

// verdict is what these tests read of result.json.
type verdict struct {
	Verdict    string
	FaultsTook int `json:"faults_took"`
	Terms      int
}

func readResult(t *testing.T, dir string) (result verdict) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "result.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &result))
	return result
}
