// Package process runs the child processes of tests, chaos runs and benchmarks: it
// starts one, signals, pauses, stops and kills it, and tells how it ended.
//
// On Linux the kernel kills a child when its parent dies, even if the child is
// paused or the parent was killed. Other systems have no such means.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/idraft/idraft/internal/poll"
)

// Options are the settings that [exec.Cmd] lacks.
type Options struct {
	// Log, if set, is the file to which stdout and stderr are appended.
	Log string
	// OwnGroup puts the child in a new process group. Ctrl-C at the terminal then
	// does not reach it, and signals from [Process] reach its own children too.
	OwnGroup bool
	// User, if set, is the account that runs the child.
	User *syscall.Credential
	// OnExit, if set, is called after the last of the child's output has been
	// written, and before [Process.Done] is closed.
	OnExit func(Exit)
}

// Exit is how a process ended.
type Exit struct {
	State *os.ProcessState
	// Err is the result of [exec.Cmd.Wait].
	Err error
	// Stopped is whether [Process.Stop] had been called.
	Stopped bool
	// Killed is whether [Process.Kill] ended it, and not an earlier exit of its own.
	Killed bool
}

// Process is a child that has been started. It is safe for concurrent use.
type Process struct {
	cmd             *exec.Cmd
	stopped, killed atomic.Bool
	done            chan struct{}
	exit            Exit // set before done is closed

	mu     sync.Mutex
	pauses int
}

// Start starts cmd, whose SysProcAttr it replaces. The caller must not call cmd.Wait.
func Start(cmd *exec.Cmd, options Options) (*Process, error) {
	if options.Log != "" {
		log, err := os.OpenFile(options.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		defer log.Close()
		cmd.Stdout, cmd.Stderr = log, log
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: options.OwnGroup, Credential: options.User}
	dieWithParent(cmd.SysProcAttr)

	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that started the child
		// ends, so this goroutine keeps that thread for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		err = cmd.Wait()
		signalled := cmd.ProcessState.ExitCode() < 0
		p.exit = Exit{State: cmd.ProcessState, Err: err, Stopped: p.stopped.Load(), Killed: p.killed.Load() && signalled}
		if options.OnExit != nil {
			options.OnExit(p.exit)
		}
		close(p.done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Run is [exec.Cmd.Run] for a child that must not outlive its parent.
func Run(cmd *exec.Cmd) error {
	p, err := Start(cmd, Options{})
	if err != nil {
		return err
	}
	return p.Wait().Err
}

// PID returns the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Alive reports whether the process has not yet ended. A paused process is alive.
func (p *Process) Alive() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Exit {
	<-p.done
	return p.exit
}

// Signal sends a signal and does not wait for its effect. It fails if the process has ended.
func (p *Process) Signal(signal syscall.Signal) error {
	if !p.cmd.SysProcAttr.Setpgid {
		return p.cmd.Process.Signal(signal)
	}
	// Once the process has been reaped, its ID may name somebody else's group.
	if err := p.cmd.Process.Signal(syscall.Signal(0)); err != nil {
		return err
	}
	return syscall.Kill(-p.cmd.Process.Pid, signal)
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() Exit {
	p.killed.Store(true)
	_ = p.Signal(syscall.SIGKILL) // Exit tells if it had already ended
	return p.Wait()
}

// Stop sends the signal and waits for the process to end. If it still runs after
// limit, Stop kills it and returns an error. Only the first call sends its signal,
// because many servers take a second one as an order to skip their clean shutdown.
func (p *Process) Stop(signal syscall.Signal, limit time.Duration) error {
	if !p.stopped.Swap(true) {
		_ = p.Signal(signal) // Exit tells if it had already ended
	}
	select {
	case <-p.done:
		return nil
	case <-time.After(limit):
		p.Kill()
		return fmt.Errorf("it still ran %v after signal %d", limit, signal)
	}
}

// Pause sends SIGSTOP, which takes effect a moment later: see [Process.AwaitPaused].
// Pauses nest, so the process runs again only when each has had its [Process.Resume].
func (p *Process) Pause() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.Signal(syscall.SIGSTOP)
	if err == nil {
		p.pauses++
	}
	return err
}

// AwaitPaused waits until the kernel has stopped the process. It fails after limit,
// or as soon as the process has ended.
func (p *Process) AwaitPaused(limit time.Duration) error {
	err := poll.Until(context.Background(), limit, "the process to pause", func() error {
		if p.Alive() && !isPaused(p.cmd.Process.Pid) {
			return errors.New("it still runs")
		}
		return nil
	})
	if !p.Alive() {
		return os.ErrProcessDone
	}
	return err
}

// Resume ends one successful [Process.Pause].
func (p *Process) Resume() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pauses--; p.pauses > 0 {
		return nil
	}
	return p.Signal(syscall.SIGCONT)
}
