package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
)

func TestClientsRedisTools(t *testing.T) {
	t.Parallel()
	needRedisTools(t)
	c := startRedisCluster(t)
	redisTool("redis-cli", c.nodes[0], "SET", "orders", "100").prints(t, "OK")
	redisTool("redis-cli", c.nodes[1], "INCR", "orders").prints(t, "101")
	redisTool("redis-cli", c.nodes[2], "INCRBY", "orders", "10").prints(t, "111")
	redisTool("redis-cli", c.nodes[0], "-e", "DEL", "orders").fails(t)
	redisTool("redis-cli", c.nodes[0], "-e", "INCR", "unknown").fails(t, "unknown")

	const benchmarkKey = "counter:__rand_int__"
	c.create(benchmarkKey, ids.Ordered)
	for _, pipeline := range []string{"1", "10"} {
		benchmark := redisTool("redis-benchmark", c.followers()[0], "-t", "incr", "-n", "1000", "-c", "10", "-P", pipeline, "-q")
		wantText(t, benchmark.succeeds(t), "requests per second")
	}
	// The benchmark may send a few more requests than it counts.
	if id := nextByStub(t, c.nodes[0], benchmarkKey); id <= 2000 {
		t.Errorf("after 2000 increments, the next ID is %d", id)
	}
}

func TestClientsCurl(t *testing.T) {
	t.Parallel()
	needCurl(t)
	c := startSteadyCluster(t)
	c.create("orders", ids.Ordered)
	curlTo(c.nodes[0], "/v1/sequences/orders/next?count=2", "-X", "POST", "-H", "Accept: text/plain").prints(t, "1\n2")
	wantText(t, curlTo(c.nodes[1], "/v1/sequences/orders/range?count=10", "-X", "POST").succeeds(t), `"3"`, `"12"`)
	curlTo(c.nodes[2], "/api/segment/get/orders").prints(t, "13")
	curlTo(c.nodes[0], "/tinyid/id/nextIdSimple?bizType=orders&batchSize=2").prints(t, "14,15")
	curlTo(c.nodes[1], "/v1/sequences/unknown/next", "-X", "POST").fails(t, "404")
}

func TestClientsPython(t *testing.T) {
	t.Parallel()
	stubs := pythonStubs(t)
	c := startCluster(t, 3)
	c.create("orders", ids.Ordered)
	pythonExample(t, stubs, c, "orders", 3).prints(t, "1\n2\n3")
	pythonExample(t, stubs, c, "unknown", 1).fails(t, "NOT_FOUND")
	c.nodes[0].kill()
	if got := strings.Fields(pythonExample(t, stubs, c, "orders", 2).succeeds(t)); len(got) != 2 {
		t.Errorf("with its first node down, the example printed %q", got)
	}
}

func TestClientsPHP(t *testing.T) {
	t.Parallel()
	needPHP(t)
	c := startCluster(t, 3)
	c.create("orders", ids.Unique)
	c.create("spent", ids.Ordered, "--max", "1")
	socket := startSocketAgent(t, c)
	phpExample(t, socket, "orders", 2).prints(t, "1\n2")

	// The example prints "no ID" only when the Redis library throws an exception.
	phpExample(t, socket, "unknown", 1).fails(t, "no ID: ")
	phpExample(t, socket, "spent", 1).prints(t, "1")
	phpExample(t, socket, "spent", 1).fails(t, "no ID: ", "exhausted")

	each(c.nodes, (*node).kill)
	phpExample(t, socket, "orders", 3).prints(t, "3\n4\n5")
	phpExample(t, socket, "spent", 1).fails(t, "no ID: ")
}

func TestClientsShareOneSequence(t *testing.T) {
	t.Parallel()
	needRedisTools(t)
	needCurl(t)
	needPHP(t)
	stubs := pythonStubs(t)
	c := startRedisCluster(t)
	c.create("orders", ids.Unique, "--range-size", "7")

	const rounds, count = 3, 50
	callers := map[string]program{
		"redis":  redisTool("redis-cli", c.nodes[0], "-e", "-r", fmt.Sprint(count), "INCR", "orders"),
		"http":   curlTo(c.nodes[1], fmt.Sprint("/v1/sequences/orders/next?count=", count), "-X", "POST", "-H", "Accept: text/plain"),
		"leaf":   curlTo(c.nodes[2], fmt.Sprintf("/api/segment/get/orders?n=[1-%d]", count), "-w", `\n`),
		"tinyid": curlTo(c.nodes[0], fmt.Sprint("/tinyid/id/nextIdSimple?bizType=orders&batchSize=", count)),
		"agent":  phpExample(t, startSocketAgent(t, c), "orders", count),
		"grpc":   pythonExample(t, stubs, c, "orders", count),
	}
	var holders sync.Map
	var running sync.WaitGroup
	for front, caller := range callers {
		running.Go(func() {
			for range rounds {
				out, err := caller.output(t)
				taken := strings.Fields(strings.ReplaceAll(out, ",", " "))
				if err != nil || len(taken) != count {
					t.Errorf("%s gave %q, %v", front, out, err)
				}
				for _, id := range taken {
					if other, twice := holders.LoadOrStore(id, front); twice {
						t.Errorf("%s went to both %s and %s", id, other, front)
					}
				}
			}
		})
	}
	running.Wait()
}

// debianPython is the one that sees Debian's grpcio, whatever comes first in PATH.
const debianPython = "/usr/bin/python3"

// needClient skips the test unless the command succeeds. In CI it fails instead.
func needClient(t *testing.T, packages string, probe ...string) {
	t.Helper()
	err := exec.CommandContext(callContext(t), probe[0], probe[1:]...).Run()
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
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(callContext(t), p[0], p[1:]...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := process.Run(cmd)
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", p, err, &stderr)
	}
	return strings.TrimSpace(stdout.String()), err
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
	host, port, _ := net.SplitHostPort(n.spare[0]) // a reserved address is well formed
	return append(program{tool, "-h", host, "-p", port}, args...)
}

func curlTo(n *node, path string, args ...string) program {
	return append(program{"curl", "-q", "-fsS", "--noproxy", "*", "http://" + n.http + path}, args...)
}

// example returns the path of an example. It reads the file, so that the test cache
// notices when the example changes.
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
	startInBackground(t, idraft(context.Background(), "agent", "--endpoints", strings.Join(c.endpoints(), ","),
		"--redis-listen", "unix:"+socket, "--http-listen", reserveAddresses(t, 1)[0]))
	must.Eventually(t, "the agent's socket", func() error {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return socket
}
