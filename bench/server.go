//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/internal/ports"
	"github.com/idraft/idraft/internal/process"
)

// startStopTimeout is how long a server may take to become ready, or to stop.
const startStopTimeout = time.Minute

var errMissing = errors.New("not installed")

// find looks for a program in the PATH, and then in the folders that match each glob
// pattern. Of several matches it takes the last, which is usually the newest version.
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

// newHome makes a folder. If this program runs as root and an owner is named, the
// folder and its server belong to that user, since databases refuse to run as root.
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

// A server is a child process of the lab.
type server struct {
	*process.Process
	program, log string
	// stopSignal is what stopAll sends.
	stopSignal syscall.Signal
}

// start runs a program with only the given variables and PATH, so that the
// user's settings for a real server cannot reach it.
func (l *lab) start(h home, env []string, program string, args ...string) (*server, error) {
	s := &server{program: program, log: filepath.Join(l.dir, rand.Text()+".log"), stopSignal: syscall.SIGKILL}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = h.dir, append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	var err error
	if s.Process, err = process.Start(cmd, process.Options{Log: s.log, OwnGroup: true, User: h.user}); err != nil {
		return nil, err
	}
	l.servers = append(l.servers, s)
	return s, nil
}

// runToEnd runs a program that must succeed.
func (l *lab) runToEnd(ctx context.Context, h home, program string, args ...string) error {
	s, err := l.start(h, nil, program, args...)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s.Done():
		return s.failure()
	}
}

// failure returns nil unless the process has failed, and then the end of its log.
func (s *server) failure() error {
	if s.Alive() || s.Wait().Err == nil {
		return nil
	}
	out, _ := os.ReadFile(s.log)
	return fmt.Errorf("%s: %v\n%s", s.program, s.Wait().State, out[max(0, len(out)-2000):])
}

// stopAll ends all processes and releases their ports.
func (l *lab) stopAll() {
	for _, s := range l.servers {
		_ = s.Stop(s.stopSignal, startStopTimeout) // if the signal is ignored, Stop kills
	}
	for _, block := range l.ports {
		block.Release()
	}
	l.servers, l.ports = nil, nil
}

// awaitReady polls until ready succeeds. It gives up as soon as any process has failed.
func (l *lab) awaitReady(ctx context.Context, ready func(context.Context) error) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	return poll.Until(ctx, startStopTimeout, "a server to be ready", func() error {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		err := ready(attempt)
		for _, s := range l.servers {
			if failure := s.failure(); err != nil && failure != nil {
				giveUp()
				return failure
			}
		}
		return err
	})
}

// reserve returns n loopback addresses, which stay reserved until stopAll.
func (l *lab) reserve(n int) ([]string, error) {
	block, err := ports.Reserve(n)
	if err != nil {
		return nil, err
	}
	l.ports = append(l.ports, block)
	return block.Addresses, nil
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
