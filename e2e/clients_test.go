package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/idraft/idraft/ids"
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

	// The example says "no ID" only for an exception.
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
