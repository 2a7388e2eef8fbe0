package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/internal/process"
)

// child is the harness's side of one process of a node, from its start to its exit.
// The process's own side is [RunNode].
type child struct {
	*process.Process
	node  *Node
	stdin io.Writer
	// sent counts the commands written to stdin, and is guarded by node.mu. acked
	// counts those that have taken effect.
	sent  int64
	acked atomic.Int64
	// ready is closed by the first ack, which means that the node serves.
	ready chan struct{}
	// expectedFailure is set by a fault that should make the process exit with an
	// error, and matches the message that it must then print.
	expectedFailure atomic.Pointer[regexp.Regexp]

	// Others may read the following only after Done is closed.
	lastLine string
	// crashReported is whether a line of stderr has already caused an incident.
	crashReported bool
	// failureOutput is the stderr since expectedFailure was set.
	failureOutput    strings.Builder
	failedAsExpected bool
	// copyLine is the last line in which the process was called a copy.
	copyLine string
}

func startChild(n *Node, expectedFailure *regexp.Regexp) (p *child, err error) {
	p = &child{node: n, ready: make(chan struct{})}
	p.expectedFailure.Store(expectedFailure)
	argv := n.cluster.cfg.Command
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout = &lineWriter{handle: p.handleEvent}
	cmd.Stderr = &lineWriter{handle: p.handleLogLine}
	if n.disk != nil {
		cmd.ExtraFiles = []*os.File{n.disk.root}
	}
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	// Ctrl-C must reach only the harness, or every node would seem to exit by itself.
	p.Process, err = process.Start(cmd, process.Options{OwnGroup: true, OnExit: p.handleExit})
	return p, err
}

// handleExit reports an incident unless the rig asked for the exit or expected it.
func (p *child) handleExit(exit process.Exit) {
	fmt.Fprintf(p.node.log, "--- %v: %v\n", p.node.cluster.cfg.Now(), exit.State)
	expected := p.expectedFailure.Load()
	p.failedAsExpected = expected != nil && exit.State.ExitCode() > 0 && expected.MatchString(p.failureOutput.String())
	if p.crashReported || p.failedAsExpected || exit.Killed || exit.Stopped && exit.Err == nil {
		return
	}
	if p.copyLine != "" && !p.node.isCopy {
		p.node.cluster.raise(p.node.Name(), history.Copy, p.copyLine)
		return
	}
	what := "exited by itself"
	switch {
	case expected != nil:
		what = "exited without the cause and the cure"
	case !p.hasServed():
		what = "will not start"
	case exit.Stopped:
		what = "failed while stopping"
	}
	p.node.cluster.Report(p.node.label(), fmt.Sprintf("%s (%v): %s", what, exit.State, p.lastLine))
}

// send returns the command's number. The command has taken effect once p.acked has
// reached that number. The caller must hold node.mu.
func (p *child) send(c command) int64 {
	_ = json.NewEncoder(p.stdin).Encode(c) // if the process has died, no ack comes
	p.sent++
	return p.sent
}

func (p *child) handleEvent(line string) {
	switch event(line) {
	case ack:
		if p.acked.Add(1) == 1 {
			close(p.ready)
		}
	case snapshotTaken:
		p.node.cluster.snapshotsTaken.Add(1)
	case snapshotInstalled:
		p.node.cluster.snapshotsInstalled.Add(1)
	}
}

func (p *child) handleLogLine(line string) {
	fmt.Fprintln(p.node.log, line)
	if strings.TrimSpace(line) != "" {
		p.lastLine = line
	}
	if p.expectedFailure.Load() != nil {
		p.failureOutput.WriteString(line + "\n")
	}
	if !p.crashReported && isCrash(line) {
		p.crashReported = true
		p.node.cluster.Report(p.node.label(), line)
	}
	if copyMessage.MatchString(line) {
		p.copyLine = line
	}
	if claim := claimIn(line); claim != "" && !p.node.isCopy {
		p.node.cluster.raise(p.node.Name(), claim, line)
	}
}

// isCrash reports whether a log line tells of a crash, a recovered panic or a race.
func isCrash(line string) bool {
	return strings.Contains(line, "panic") ||
		strings.HasPrefix(line, "fatal error: ") || strings.Contains(line, "WARNING: DATA RACE")
}

// alive is false for nil, which is the child of a node that has never started.
func (p *child) alive() bool { return p != nil && p.Alive() }

func (p *child) hasServed() bool { return p.acked.Load() > 0 }

// lineWriter passes on each whole line that is written to it.
type lineWriter struct {
	handle  func(line string)
	pending []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	w.pending = append(w.pending, data...)
	for {
		line, rest, whole := bytes.Cut(w.pending, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		w.handle(string(line))
		w.pending = rest
	}
}
