package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const loggedLines = 60

// node is a data directory and its addresses, and the process that serves them,
// if any. Its fields may be changed between runs.
type node struct {
	t    testing.TB
	name string
	dir  string

	endpoint, peer, http string
	// spare addresses are reserved for this node, for further listeners.
	spare []string
	// flags follow those that the fields above give.
	flags []string
	// program is the binary that it runs.
	program string

	// process is nil while the node is down.
	process *process
	paused  bool
	conn    *grpc.ClientConn
}

type process struct {
	*exec.Cmd
	exited chan struct{}
}

func newNode(t testing.TB, name, dir string, flags []string) *node {
	t.Helper()
	a := reserveAddresses(t)
	n := &node{t: t, name: name, dir: dir, endpoint: a[0], peer: a[1], http: a[2], spare: a[3:], flags: flags, program: binary()}
	t.Cleanup(func() {
		if n.process != nil {
			n.kill()
		}
		if t.Failed() {
			log, race, _ := strings.Cut(n.log(), "WARNING: DATA RACE")
			lines := strings.Split(log, "\n")
			t.Logf("the log of %s ends:\n%s%s", n.name, strings.Join(lines[max(0, len(lines)-loggedLines):], "\n"), race)
		}
	})
	return n
}

func (n *node) args() []string {
	return append([]string{
		"serve", "--name", n.name, "--data", n.dir,
		"--listen", n.endpoint, "--peer-listen", n.peer, "--http-listen", n.http,
	}, n.flags...)
}

// start returns when the node answers, which is before it is ready.
func (n *node) start() {
	n.t.Helper()
	p := n.spawn()
	n.conn = dial(n.t, n.endpoint)
	eventually(n.t, n.name+" to answer", func() error {
		select {
		case <-p.exited:
			n.t.Fatalf("%s did not start", n.name)
		default:
		}
		_, err := n.askStatus(false)
		return err
	})
}

// spawn starts the process, with further flags, and does not wait for it.
func (n *node) spawn(flags ...string) *process {
	n.t.Helper()
	if n.process != nil {
		n.t.Fatalf("%s is already running", n.name)
	}
	log, err := os.OpenFile(n.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must.Succeed(n.t, err)
	defer log.Close()
	p := &process{Cmd: idraft(context.Background(), append(n.args(), flags...)...), exited: make(chan struct{})}
	p.Path, p.Stdout, p.Stderr = n.program, log, log
	must.Succeed(n.t, p.Start())
	n.process = p
	go func() {
		_ = p.Wait() // ProcessState tells
		close(p.exited)
	}()
	return p
}

// kill is kill -9.
func (n *node) kill() {
	n.t.Helper()
	if state := n.end(syscall.SIGKILL); state.Exited() {
		n.t.Errorf("%s had already stopped by itself: %v", n.name, state)
	}
}

// stop sends SIGTERM and wants a clean exit.
func (n *node) stop() {
	n.t.Helper()
	if state := n.end(syscall.SIGTERM); !state.Success() {
		n.t.Errorf("%s after SIGTERM: %v", n.name, state)
	}
}

func (n *node) end(signal syscall.Signal) *os.ProcessState {
	n.t.Helper()
	p := n.process
	_ = p.Process.Signal(signal) // the state tells if it had already ended
	select {
	case <-p.exited:
	case <-time.After(patience):
		n.t.Fatalf("%s outlived signal %d", n.name, signal)
	}
	n.process, n.paused = nil, false
	return p.ProcessState
}

// restart kills the node and starts it again.
func (n *node) restart() {
	n.t.Helper()
	n.kill()
	n.start()
}

// wipe kills the node and removes its data.
func (n *node) wipe() {
	n.t.Helper()
	n.kill()
	must.Succeed(n.t, os.RemoveAll(n.dir))
}

// pause returns once the process has stopped running.
func (n *node) pause() {
	n.t.Helper()
	must.Succeed(n.t, n.process.Process.Signal(syscall.SIGSTOP))
	var err error = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(n.process.Process.Pid, nil, syscall.WUNTRACED, nil)
	}
	must.Succeed(n.t, err)
	n.paused = true
}

func (n *node) resume() {
	n.t.Helper()
	must.Succeed(n.t, n.process.Process.Signal(syscall.SIGCONT))
	n.paused = false
}

func (n *node) logPath() string { return n.dir + ".log" }

// log returns the output of all the node's runs.
func (n *node) log() string {
	content, _ := os.ReadFile(n.logPath()) // a node that never ran has none
	return string(content)
}

// dial returns a plain connection: no retries and no leader logic.
func dial(t testing.TB, endpoint string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(endpoint,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: pollInterval, Multiplier: 1, MaxDelay: pollInterval},
			MinConnectTimeout: patience,
		}))
	must.Succeed(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// stub and admin are generated stubs that talk to this node alone.
func (n *node) stub() idraftv1.IDServiceClient     { return idraftv1.NewIDServiceClient(n.conn) }
func (n *node) admin() idraftv1.AdminServiceClient { return idraftv1.NewAdminServiceClient(n.conn) }

// cli runs a client command that knows only this node.
func (n *node) cli(args ...string) outcome {
	n.t.Helper()
	return runCLI(n.t, append(args, "--endpoints", n.endpoint)...)
}

func (n *node) askStatus(hashed bool) (*idraftv1.StatusResponse, error) {
	return n.admin().Status(within(n.t), &idraftv1.StatusRequest{StateHash: hashed})
}

func (n *node) status() *idraftv1.StatusResponse {
	n.t.Helper()
	status, err := n.askStatus(false)
	must.Succeed(n.t, err)
	return status
}

// get returns the status code and the body of an HTTP reply.
func (n *node) get(path string) (int, string) {
	n.t.Helper()
	req, err := http.NewRequestWithContext(within(n.t), http.MethodGet, "http://"+n.http+path, nil)
	must.Succeed(n.t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	must.Succeed(n.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must.Succeed(n.t, err)
	return resp.StatusCode, string(body)
}

// awaitReadyz waits until /readyz answers with the given status code.
func (n *node) awaitReadyz(want int) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("/readyz of %s to say %d", n.name, want), func() error {
		if code, body := n.get("/readyz"); code != want {
			return fmt.Errorf("%d %s", code, body)
		}
		return nil
	})
}
