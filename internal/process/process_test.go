package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

func startScript(t *testing.T, script string, options Options) *Process {
	t.Helper()
	p, err := Start(exec.Command("sh", "-c", script), options)
	must.Succeed(t, err)
	t.Cleanup(func() { p.Kill() })
	return p
}

func TestAnExitOfItsOwnIsLoggedAndReported(t *testing.T) {
	var reported Exit
	log := filepath.Join(t.TempDir(), "log")
	for range 2 {
		p := startScript(t, "echo out; echo err >&2; exit 3", Options{Log: log, OnExit: func(e Exit) { reported = e }})
		p.Wait()
		if exit := p.Kill(); exit != reported || exit.State.ExitCode() != 3 || exit.Killed || p.Alive() {
			t.Errorf("got %+v, and OnExit got %+v", exit, reported)
		}
	}
	if text, err := os.ReadFile(log); string(text) != "out\nerr\nout\nerr\n" {
		t.Errorf("the log holds %q, %v", text, err)
	}
}

func TestPausesNest(t *testing.T) {
	p := startScript(t, "exec sleep 600", Options{OwnGroup: true})
	must.Succeed(t, p.Pause())
	must.Succeed(t, p.Pause())
	must.Succeed(t, p.AwaitPaused(must.Timeout))
	must.Succeed(t, p.Resume())
	if !isPaused(p.cmd.Process.Pid) {
		t.Error("one Resume ended two pauses")
	}
	must.Succeed(t, p.Resume())
	must.Succeed(t, p.Stop(syscall.SIGTERM, must.Timeout))
	if exit := p.Wait(); !exit.Stopped || exit.Killed || p.Pause() == nil {
		t.Errorf("got %+v, or paused a process that had ended", exit)
	}
}

func TestStopKillsAProcessThatIgnoresItsSignal(t *testing.T) {
	p := startScript(t, "exec sleep 600", Options{})
	if err := p.Stop(syscall.SIGWINCH, time.Millisecond); err == nil || !p.Wait().Killed {
		t.Errorf("Stop gave %v, and the process ended with %+v", err, p.Wait())
	}
}
