package e2e

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

// buildTimeout bounds a command that may compile first.
const buildTimeout = 5 * time.Minute

var (
	codeBlock   = regexp.MustCompile("(?s)```(sh|go)\n(.*?)```")
	defaultPort = regexp.MustCompile(`\b740[0-3]\b`)
)

// quickStart is the part of the README before the heading "Promises", rewritten to use
// reserved ports and a temporary data directory.
type quickStart struct {
	t   *testing.T
	env []string
	// first is the first node of `idraft dev`, of which the test reads only the metrics.
	first *node
	// lines are those of the shell blocks, and program is the Go block.
	lines   []string
	program string
}

func readQuickStart(t *testing.T) quickStart {
	t.Helper()
	must.Succeed(t, watchSources())
	readme, err := os.ReadFile("../README.md")
	must.Succeed(t, err)
	text, _, found := strings.Cut(string(readme), "\n## Promises")
	if !found {
		t.Fatal("the README has no promises")
	}
	addresses := reserveAddresses(t, 24) // enough for the three nodes of `idraft dev`
	port := func(offset int) string {
		_, port, _ := net.SplitHostPort(addresses[offset]) // a reserved address is well formed
		return port
	}
	text = defaultPort.ReplaceAllStringFunc(text, func(p string) string { return port(int(p[3] - '0')) })

	q := quickStart{t: t, first: &node{t: t, name: "n1", http: addresses[2]}, env: append(idraft(t.Context()).Env,
		"IDRAFT_PORT="+port(0), "IDRAFT_ENDPOINTS="+addresses[0], "IDRAFT_DATA="+t.TempDir(), "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")}
	for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
		if block[1] == "go" {
			q.program = block[2]
		} else {
			q.lines = append(q.lines, strings.Split(strings.TrimSpace(block[2]), "\n")...)
		}
	}
	return q
}

func TestTheQuickStartOfTheREADME(t *testing.T) {
	t.Parallel()
	q := readQuickStart(t)
	if len(q.lines) < 3 || !strings.HasPrefix(q.lines[1], "go test ./...") {
		t.Fatalf("the README must begin with the commands that run and test idraft: %q", q.lines)
	}
	q.startDev(q.lines[0])

	for _, line := range q.lines[2:] {
		command, want, _ := strings.Cut(line, "# ")
		t.Run(strings.TrimSpace(command), func(t *testing.T) {
			switch strings.Fields(command)[0] {
			case "curl":
				needCurl(t)
			case "redis-cli":
				needRedisTools(t)
			}
			got := q.run(t, "..", command)
			if leftAGap := q.first.metrics()["idraft_leader_changes_total"] > 1; want != "" && got != want && !leftAGap {
				t.Errorf("it printed %q, and the README says %q", got, want)
			}
		})
	}

	// The program is built in another module, so it can import only idraft's public packages.
	module := t.TempDir()
	root, err := filepath.Abs("..")
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(filepath.Join(module, "main.go"), []byte(q.program), 0o600))
	out := q.run(t, module, fmt.Sprintf("go mod init example.com/shop && go work init . %q && go run .", root))
	if id, err := strconv.ParseInt(out, 10, 64); err != nil || id <= 1000 {
		t.Errorf("the Go program printed %q, want an ID above the range that dev took", out)
	}
}

func (q quickStart) command(t *testing.T, dir, line string) *exec.Cmd {
	cmd := exec.CommandContext(contextWithTimeout(t, buildTimeout), "sh", "-c", line)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, q.env, callTimeout
	// The go command does not pass a signal on, so it goes to the group, as Ctrl-C does.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	return cmd
}

func (q quickStart) run(t *testing.T, dir, line string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := q.command(t, dir, line)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", line, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// startDev starts `idraft dev`, and returns when that has printed its last hint.
func (q quickStart) startDev(line string) {
	t := q.t
	t.Helper()
	cmd := q.command(t, "..", line)
	out, err := cmd.StdoutPipe()
	must.Succeed(t, err)
	cmd.Stderr = cmd.Stdout
	must.Succeed(t, cmd.Start())
	stop, err := atExit(`kill -s INT -- "-$0"`, strconv.Itoa(cmd.Process.Pid))
	must.Succeed(t, err)
	lines := bufio.NewScanner(out)
	t.Cleanup(func() {
		stop()
		for lines.Scan() { // the output ends when every process of the group has exited
		}
		_ = cmd.Wait() // it was interrupted
	})

	var said []string
	for lines.Scan() {
		if said = append(said, lines.Text()); strings.HasPrefix(lines.Text(), "Ctrl-C") {
			wantText(t, strings.Join(said, "\n"), "A range from the sequence demo", "1000")
			return
		}
	}
	t.Fatalf("%s ended:\n%s", line, strings.Join(said, "\n"))
}
