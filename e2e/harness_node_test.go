package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// loggedLines is how much of each node's log a failed test prints.
	loggedLines    = 60
	reconnectDelay = 20 * time.Millisecond
)

// node is a data directory and its addresses, and the process that serves them,
// if any. Its fields may be changed between runs.
type node struct {
	t    testing.TB
	name string
	dir  string

	endpoint, peer, http string
	// spare holds two more reserved addresses, for further listeners.
	spare []string
	// flags come last on the command line, so they override the fields above.
	flags []string
	// program is the binary that it runs.
	program string
	// env holds further environment variables.
	env []string

	// process is nil while the node is down.
	process *process.Process
	paused  bool
	conn    *grpc.ClientConn
}

func newNode(t testing.TB, name, dir string, flags []string) *node {
	t.Helper()
	a := reserveAddresses(t, 5)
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
	n.spawn()
	n.conn = dial(n.t, n.endpoint)
	must.Eventually(n.t, n.name+" to answer", func() error {
		if !n.process.Alive() {
			n.t.Fatalf("%s did not start", n.name)
		}
		_, err := n.askStatus(false)
		return err
	})
}

// spawn starts the process, with further flags, and does not wait for it.
func (n *node) spawn(flags ...string) {
	n.t.Helper()
	if n.process != nil {
		n.t.Fatalf("%s is already running", n.name)
	}
	cmd := idraft(context.Background(), append(n.args(), flags...)...)
	cmd.Path, cmd.Env = n.program, append(cmd.Env, n.env...)
	var err error
	n.process, err = process.Start(cmd, process.Options{Log: n.logPath()})
	must.Succeed(n.t, err)
}

// kill sends SIGKILL, and fails the test if the node had already exited.
func (n *node) kill() {
	n.t.Helper()
	if state := n.end(syscall.SIGKILL); state.Exited() {
		n.t.Errorf("%s had already stopped by itself: %v", n.name, state)
	}
}

// stop sends SIGTERM, and fails the test unless the node exits cleanly.
func (n *node) stop() {
	n.t.Helper()
	if state := n.end(syscall.SIGTERM); !state.Success() {
		n.t.Errorf("%s after SIGTERM: %v", n.name, state)
	}
}

func (n *node) end(signal syscall.Signal) *os.ProcessState {
	n.t.Helper()
	p := n.process
	n.process, n.paused = nil, false
	if err := p.Stop(signal, callTimeout); err != nil {
		n.t.Fatalf("%s: %v", n.name, err)
	}
	return p.Wait().State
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
	must.Succeed(n.t, n.process.Pause())
	must.Succeed(n.t, n.process.AwaitPaused(must.Timeout))
	n.paused = true
}

func (n *node) resume() {
	n.t.Helper()
	must.Succeed(n.t, n.process.Resume())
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
			Backoff:           backoff.Config{BaseDelay: reconnectDelay, Multiplier: 1, MaxDelay: reconnectDelay},
			MinConnectTimeout: callTimeout,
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
	return n.admin().Status(callContext(n.t), &idraftv1.StatusRequest{StateHash: hashed})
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
	return sendHTTP(n.t, http.MethodGet, n.http, path)
}

// sendHTTP returns the status code and the body of the reply.
func sendHTTP(t testing.TB, method, address, path string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(callContext(t), method, "http://"+address+path, nil)
	must.Succeed(t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	must.Succeed(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must.Succeed(t, err)
	return resp.StatusCode, string(body)
}

// awaitReadyz waits until /readyz answers with the given status code.
func (n *node) awaitReadyz(want int) {
	n.t.Helper()
	must.Eventually(n.t, fmt.Sprintf("/readyz of %s to say %d", n.name, want), func() error {
		if code, body := n.get("/readyz"); code != want {
			return fmt.Errorf("%d %s", code, body)
		}
		return nil
	})
}

// metrics maps each series, labels and all, to its value.
func (n *node) metrics() map[string]float64 {
	n.t.Helper()
	code, body := n.get("/metrics")
	if code != http.StatusOK {
		n.t.Fatalf("/metrics of %s: %d %s", n.name, code, body)
	}
	series := make(map[string]float64)
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		must.Succeed(n.t, err)
		series[line[:space]] = value
	}
	return series
}

// Raft logs this after it has taken a snapshot and compacted its log.
var snapshotTaken = regexp.MustCompile(`snapshot complete up to: index=(\d+)`)

// awaitSnapshot waits until the node has taken a snapshot that covers index. It
// needs --log-level debug.
func (n *node) awaitSnapshot(index int) {
	n.t.Helper()
	must.Eventually(n.t, "a snapshot of "+n.name, func() error {
		for _, match := range snapshotTaken.FindAllStringSubmatch(n.log(), -1) {
			if covered, _ := strconv.Atoi(match[1]); covered >= index {
				return nil
			}
		}
		return fmt.Errorf("none covers entry %d", index)
	})
}
