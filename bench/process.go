//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

var errMissing = errors.New("not installed")

// find returns a program from the PATH, or else the last match of a pattern.
func find(name string, patterns ...string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	for _, pattern := range patterns {
		if paths, _ := filepath.Glob(filepath.Join(pattern, name)); len(paths) > 0 {
			return paths[len(paths)-1], nil
		}
	}
	return "", fmt.Errorf("%s is %w", name, errMissing)
}

// A home is a server's folder, and the user who runs it there.
type home struct {
	dir  string
	user *syscall.Credential
}

// newHome makes a folder. Under root it belongs to owner, if one is named.
func (l *lab) newHome(owner string) (home, error) {
	dir, err := os.MkdirTemp(l.dir, "")
	if err != nil || owner == "" || os.Geteuid() != 0 {
		return home{dir: dir}, err
	}
	account, err := user.Lookup(owner)
	if err != nil {
		return home{}, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return home{}, err
	}
	return home{dir, &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, os.Chown(dir, uid, gid)
}

type process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
	// quit is the signal that stops it.
	quit syscall.Signal
}

// start runs a program with only the given variables and PATH, so that the
// user's settings for a real server cannot reach it.
func (l *lab) start(h home, env []string, program string, args ...string) (*process, error) {
	out, err := os.CreateTemp(l.dir, "log")
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = h.dir, out, out
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: h.user}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, log: out.Name(), done: make(chan struct{}), quit: syscall.SIGKILL}
	go func() {
		_ = cmd.Wait() // the outcome is in ProcessState
		close(p.done)
	}()
	l.processes = append(l.processes, p)
	return p, nil
}

// finish runs a program to its end.
func (l *lab) finish(ctx context.Context, h home, program string, args ...string) error {
	p, err := l.start(h, nil, program, args...)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.done:
	}
	if !p.cmd.ProcessState.Success() {
		return p.failure()
	}
	return nil
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) failure() error {
	out, _ := os.ReadFile(p.log)
	return fmt.Errorf("%s: %v\n%s", p.cmd.Path, p.cmd.ProcessState, out[max(0, len(out)-2000):])
}

func (l *lab) stopAll() {
	for _, p := range l.processes {
		if !p.exited() {
			_ = syscall.Kill(-p.cmd.Process.Pid, p.quit) // it may have just ended
			<-p.done
		}
	}
	l.processes = nil
}

// await retries ready until it succeeds, a process fails or a minute has passed.
func (l *lab) await(ctx context.Context, ready func(context.Context) error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		for _, p := range l.processes {
			if p.exited() && !p.cmd.ProcessState.Success() {
				return p.failure()
			}
		}
	}
}

// addresses returns n free loopback addresses that this run has not used.
func (l *lab) addresses(n int) ([]string, error) {
	var found []string
	for len(found) < n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		address := listener.Addr().String()
		listener.Close()
		if !slices.Contains(l.ports, address) {
			found, l.ports = append(found, address), append(l.ports, address)
		}
	}
	return found, nil
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func listening(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
