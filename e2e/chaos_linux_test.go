package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestInterruptedChaosLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			dir, marker := filepath.Join(t.TempDir(), "run"), "E2E_RUN="+rand.Text()
			cmd := idraft(callContext(t), "chaos", "--duration", "1m", "--faults", "pause,power", "--out", dir)
			cmd.Env = append(cmd.Env, marker)
			run := startInBackground(t, cmd)
			// Interrupt while a node is paused, since such a node cannot exit by itself.
			must.Eventually(t, "a paused node", func() error {
				if states := processStates(marker); !strings.Contains(states, "T") {
					return fmt.Errorf("the states are %q", states)
				}
				return nil
			})

			must.Succeed(t, run.Signal(signal))
			if code := run.Wait().State.ExitCode(); signal == syscall.SIGINT && (code != exitInconclusive || readResult(t, dir).Verdict != "inconclusive") {
				t.Errorf("exit code %d, want 3 and an inconclusive result", code)
			}
			must.Eventually(t, "no process, mount or loop device", func() error {
				if states := processStates(marker); states != "" {
					return fmt.Errorf("processes remain, in the states %q", states)
				}
				loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
				for _, file := range append(loops, "/proc/self/mountinfo") {
					if content, _ := os.ReadFile(file); bytes.Contains(content, []byte(dir)) {
						return fmt.Errorf("%s still names the run", file)
					}
				}
				return nil
			})
		})
	}
}

// processStates returns the state letter of each process that has the variable.
func processStates(variable string) string {
	var states []byte
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		environment, _ := os.ReadFile(filepath.Join(process, "environ"))
		stat, _ := os.ReadFile(filepath.Join(process, "stat"))
		if _, rest, ok := bytes.Cut(stat, []byte(") ")); ok && bytes.Contains(environment, []byte(variable)) {
			states = append(states, rest[0])
		}
	}
	return string(states)
}
