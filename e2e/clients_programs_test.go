package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

// debianPython is the one that sees Debian's grpcio, whatever comes first in PATH.
const debianPython = "/usr/bin/python3"

// needClient skips the test unless the command succeeds. In CI it fails instead.
func needClient(t *testing.T, packages string, probe ...string) {
	t.Helper()
	err := exec.CommandContext(within(t), probe[0], probe[1:]...).Run()
	switch {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatalf("install %s: %v", packages, err)
	default:
		t.Skipf("install %s to run this test: %v", packages, err)
	}
}

// program is a command line of somebody else's client.
type program []string

// output may be called from any goroutine. Its error holds the standard error.
func (p program) output(t *testing.T) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(within(t), p[0], p[1:]...)
	cmd.SysProcAttr, cmd.Stderr = childAttributes(), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", p, err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (p program) succeeds(t *testing.T) string {
	t.Helper()
	out, err := p.output(t)
	must.Succeed(t, err)
	return out
}

func (p program) prints(t *testing.T, want string) {
	t.Helper()
	if got := p.succeeds(t); got != want {
		t.Errorf("%q printed %q, want %q", p, got, want)
	}
}

func (p program) fails(t *testing.T, parts ...string) {
	t.Helper()
	out, err := p.output(t)
	if err == nil || out != "" {
		t.Fatalf("%q printed %q, %v; want a failure and no ID", p, out, err)
	}
	wantText(t, err.Error(), parts...)
}

// startRedisCluster has each node speak Redis on its first spare address.
func startRedisCluster(t *testing.T) *cluster {
	t.Helper()
	c := newSteadyCluster(t)
	for _, n := range c.nodes {
		n.flags = append(n.flags, "--redis-listen", n.spare[0])
	}
	c.form()
	return c
}

func redisTool(tool string, n *node, args ...string) program {
	host, port, _ := net.SplitHostPort(n.spare[0]) // the harness made it
	return append(program{tool, "-h", host, "-p", port}, args...)
}

func curlTo(n *node, path string, args ...string) program {
	return append(program{"curl", "-q", "-fsS", "--noproxy", "*", "http://" + n.http + path}, args...)
}

// example returns the path of an example. Reading it shows it to the test cache.
func example(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join("..", "examples", name)
	_, err := os.ReadFile(path)
	must.Succeed(t, err)
	return path
}

func needRedisTools(t *testing.T) { needClient(t, "redis-tools", "redis-cli", "--version") }
func needCurl(t *testing.T)       { needClient(t, "curl", "curl", "--version") }
func needPHP(t *testing.T)        { needClient(t, "php-cli and php-redis", "php", "--ri", "redis") }

func phpExample(t *testing.T, socket, sequence string, count int) program {
	return program{"php", example(t, "php/next_ids.php"), socket, sequence, fmt.Sprint(count)}
}

// pythonStubs generates the stubs as the example says, and returns their directory.
func pythonStubs(t *testing.T) string {
	t.Helper()
	needClient(t, "python3-grpcio and python3-protobuf", debianPython, "-c", "import grpc, google.protobuf")
	needClient(t, "protobuf-compiler, protobuf-compiler-grpc and libprotobuf-dev",
		"sh", "-c", "command -v protoc && command -v grpc_python_plugin")
	plugin, err := exec.LookPath("grpc_python_plugin")
	must.Succeed(t, err)
	protos, err := filepath.Glob("../rpc/idraftv1/idraft/v1/*.proto")
	must.Succeed(t, err)
	dir := t.TempDir()
	append(program{
		"protoc", "-I", "../rpc/idraftv1", "--python_out=" + dir, "--grpc_python_out=" + dir,
		"--plugin=protoc-gen-grpc_python=" + plugin,
	}, protos...).succeeds(t)
	return dir
}

func pythonExample(t *testing.T, stubs string, c *cluster, sequence string, count int) program {
	return program{
		"env", "PYTHONPATH=" + stubs, "no_grpc_proxy=127.0.0.1", debianPython, example(t, "python/next_ids.py"),
		strings.Join(c.endpoints(), ","), sequence, fmt.Sprint(count),
	}
}

// startSocketAgent returns the path of the agent's Redis socket.
func startSocketAgent(t *testing.T, c *cluster) string {
	t.Helper()
	socket := filepath.Join(c.dir, "agent.sock")
	var log strings.Builder
	agent := idraft(context.Background(), "agent", "--endpoints", strings.Join(c.endpoints(), ","),
		"--redis-listen", "unix:"+socket, "--http-listen", reserveAddresses(t)[0])
	agent.Stdout, agent.Stderr = &log, &log
	must.Succeed(t, agent.Start())
	t.Cleanup(func() {
		_ = agent.Process.Kill() // the log tells if it had already ended
		_ = agent.Wait()
		if t.Failed() {
			t.Logf("the agent's log:\n%s", &log)
		}
	})
	eventually(t, "the agent's socket", func() error {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return socket
}
