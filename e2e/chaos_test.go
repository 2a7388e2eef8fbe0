package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

const exitInconclusive = 3

// runChaos runs the suite to a verdict. How much evidence fits into a duration
// depends on the machine, so a run that is inconclusive only because it was too short
// is repeated with twice the duration, up to a minute.
func runChaos(t *testing.T, dir string, duration time.Duration, args ...string) outcome {
	t.Helper()
	t.Cleanup(func() { logRaces(t, dir) })
	for ; ; duration *= 2 {
		run := runProgram(t, binary(), duration+6*callTimeout,
			append([]string{"chaos", "--seed", "1", "--out", dir, "--duration", duration.String()}, args...)...)
		if run.code != exitInconclusive || !readResult(t, dir).TooShort || 2*duration > time.Minute {
			return run
		}
		t.Logf("after %v: %s", duration, run.stdout)
	}
}

// logRaces prints the race detector's reports before the nodes' logs are removed.
func logRaces(t *testing.T, dir string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "nodes", "*.log"))
	must.Succeed(t, err)
	for _, path := range paths {
		log, err := os.ReadFile(path)
		must.Succeed(t, err)
		if _, race, found := strings.Cut(string(log), "WARNING: DATA RACE"); found {
			t.Logf("a race in %s:%s", filepath.Base(path), race)
		}
	}
}

// This test and the next two are not parallel, because each needs all of a small machine.
func TestChaosShortRun(t *testing.T) {
	onlyInCI(t)
	must.Succeed(t, watchSources())
	dir := filepath.Join(t.TempDir(), "run")
	summary := runChaos(t, dir, 12*time.Second, "--faults", "clock,delay,partition,pause,date,disk-stall,restart,kill,power").succeeds()
	result := readResult(t, dir)
	if result.Verdict != "valid" || result.FaultsTook == 0 || result.Terms < 2 {
		t.Errorf("a run with nothing to show: %+v", result)
	}
	page, err := os.ReadFile(filepath.Join(dir, "report.html"))
	must.Succeed(t, err)
	wantText(t, string(page), "<svg", "partition")

	runCLI(t, "chaos", "check", dir).prints(summary)
	must.Succeed(t, os.Truncate(filepath.Join(dir, "history.ops"), 4600))
	runCLI(t, "chaos", "check", dir).fails("history.ops", "does not hold")
}

// onlyInCI leaves a long test out of an ordinary run, which must stay under three minutes.
func onlyInCI(t *testing.T) {
	if os.Getenv("CI") != "true" {
		t.Skipf("this test needs the whole machine for a while: run CI=true go test ./e2e -run %s", t.Name())
	}
}

func TestChaosBadDisksAndMembers(t *testing.T) {
	onlyInCI(t)
	run := runChaos(t, t.TempDir(), 8*time.Second, "--faults", "disk-full,member,wipe,corrupt,copy")
	wantText(t, run.succeeds(), "VALID")
}

func TestChaosDrill(t *testing.T) {
	onlyInCI(t)
	wantText(t, runChaos(t, t.TempDir(), 6*time.Second, "--drill").succeeds(), "VALID")

	run := runChaos(t, t.TempDir(), 4*time.Second, "--drill", "--skip", "0")
	if caught := strings.Contains(run.stdout, "  backwards ") || strings.Contains(run.stdout, "  no-overlap "); run.code != 1 || !caught {
		t.Errorf("a restore without a skip gave exit code %d:\n%s%s", run.code, run.stdout, run.stderr)
	}
}

func TestChaosDrillsWithAnArchive(t *testing.T) {
	onlyInCI(t)
	for drill, step := range map[string]string{"standby": "Every node of the old site has halted", "adopt": "The adoption begins"} {
		t.Run(drill, func(t *testing.T) {
			dir := t.TempDir()
			summary := runChaos(t, dir, 4*time.Second, "--drill="+drill).succeeds()
			wantText(t, summary, "VALID")
			page, err := os.ReadFile(filepath.Join(dir, "report.html"))
			must.Succeed(t, err)
			wantText(t, string(page), step, "go on from the books")
			runCLI(t, "chaos", "check", dir).prints(summary)
			if _, err := os.Stat(filepath.Join(dir, "nodes", "archive")); err == nil {
				t.Error("the run left its archive behind")
			}
		})
	}
}

func TestChaosRefusesADrillThatItDoesNotHave(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"restore, standby, adopt": {"--drill=flood"},
		"--drill=standby":         {"--drill", "standby"},
		"takes no --skip":         {"--drill=adopt", "--skip", "5"},
		"--skip needs --drill":    {"--drill=false", "--skip", "5"},
	} {
		if run := runCLI(t, append([]string{"chaos", "--out", t.TempDir()}, args...)...); run.code != 2 || !strings.Contains(run.stderr, want) {
			t.Errorf("%v gave exit code %d, want 2 and %q:\n%s", args, run.code, want, run.stderr)
		}
	}
}

func TestChaosOnTheUsersCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.cli("sequence", "create", "orders").succeeds()
	run := runChaos(t, t.TempDir(), 3*time.Second, "--endpoints", strings.Join(c.endpoints(), ","))
	wantText(t, run.succeeds(), "VALID")

	c.cli("next", "orders").prints("1")
	if list := c.cli("sequence", "list").succeeds(); strings.Contains(list, "chaos-") {
		t.Errorf("the run left its sequences behind:\n%s", list)
	}
}

func TestChaosKeepsOutOfAForeignDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must.Succeed(t, os.Mkdir(filepath.Join(dir, "nodes"), 0o700))
	runCLI(t, "chaos", "--out", dir).fails("not empty")
}

// verdict is what these tests read of result.json.
type verdict struct {
	Verdict    string
	FaultsTook int `json:"faults_took"`
	Terms      int
	TooShort   bool `json:"too_short"`
}

func readResult(t *testing.T, dir string) (result verdict) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "result.json"))
	must.Succeed(t, err)
	must.Succeed(t, json.Unmarshal(data, &result))
	return result
}
