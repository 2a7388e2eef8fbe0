package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
)

// process is one life of a node.
type process struct {
	node  *Node
	cmd   *exec.Cmd
	stdin io.Writer
	// ready is closed when the node serves, and done when the process is gone.
	ready, done chan struct{}
	// killed and terminated are whether the rig has sent SIGKILL and SIGTERM.
	killed, terminated atomic.Bool
	obeyed             atomic.Int64
	// excuse, unless nil, is the message with which a fault entitles it to fail.
	excuse atomic.Pointer[regexp.Regexp]

	// These are guarded by node.mu.
	ordered int64
	pauses  int

	// These belong to the reader of stderr until the process has been waited for.
	lastLine string
	alarmed  bool
	// lastWords is what it has written since it had an excuse, and excused whether they gave it.
	lastWords strings.Builder
	excused   bool
}

func spawn(n *Node, excuse *regexp.Regexp) (*process, error) {
	argv := n.cluster.cfg.Command
	p := &process{node: n, cmd: exec.Command(argv[0], argv[1:]...), ready: make(chan struct{}), done: make(chan struct{})}
	p.excuse.Store(excuse)
	p.cmd.SysProcAttr = childAttributes()
	p.cmd.Stdout = &lineWriter{handle: p.hear}
	p.cmd.Stderr = &lineWriter{handle: p.log}
	if n.disk != nil {
		p.cmd.ExtraFiles = []*os.File{n.disk.root}
	}
	var err error
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	started := make(chan error)
	go func() {
		// The parent-death signal comes when the starting thread ends, so this
		// one is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.judge(p.cmd.Wait())
			close(p.done)
		}
	}()
	return p, <-started
}

// judge reports an exit that the rig did not ask for.
func (p *process) judge(err error) {
	state := p.cmd.ProcessState
	fmt.Fprintf(p.node.log, "--- %v: %v\n", p.node.cluster.cfg.Now(), state)
	killed := p.killed.Load() && state.ExitCode() < 0
	excuse := p.excuse.Load()
	p.excused = excuse != nil && state.ExitCode() > 0 && excuse.MatchString(p.lastWords.String())
	if p.alarmed || p.excused || killed || p.terminated.Load() && err == nil {
		return
	}
	what := "exited by itself"
	switch {
	case excuse != nil:
		what = "exited without the cause and the cure"
	case !closed(p.ready):
		what = "will not start"
	case p.terminated.Load():
		what = "failed while stopping"
	}
	p.node.cluster.Report(p.node.Name(), fmt.Sprintf("%s (%v): %s", what, state, p.lastLine))
}

// send returns the value that p.obeyed has once the order is carried out.
func (p *process) send(o order) int64 {
	_ = json.NewEncoder(p.stdin).Encode(o) // a dead process obeys nothing
	p.ordered++
	return p.ordered
}

func (p *process) hear(line string) {
	switch event(line) {
	case obeyed:
		if p.obeyed.Add(1) == 1 {
			close(p.ready)
		}
	case snapshotTaken:
		p.node.cluster.taken.Add(1)
	case snapshotInstalled:
		p.node.cluster.installed.Add(1)
	}
}

func (p *process) log(line string) {
	fmt.Fprintln(p.node.log, line)
	if strings.TrimSpace(line) != "" {
		p.lastLine = line
	}
	if p.excuse.Load() != nil {
		p.lastWords.WriteString(line + "\n")
	}
	if !p.alarmed && alarming(line) {
		p.alarmed = true
		p.node.cluster.Report(p.node.Name(), line)
	}
}

func (p *process) alive() bool { return p != nil && !closed(p.done) }

func (p *process) signal(signal syscall.Signal) bool { return p.cmd.Process.Signal(signal) == nil }

func (p *process) kill() {
	p.killed.Store(true)
	p.signal(syscall.SIGKILL)
	<-p.done
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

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
