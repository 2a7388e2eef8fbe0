package e2e

import (
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
)

var redisLibraries = flag.String("redis-libraries", "", "run the tests of Redis client libraries, which `.ci/run clients` has installed in this directory")

const redisPrograms = "testdata/redis_clients/"

// redisSteps matches the output of each library's program, which has a line for each step.
var redisSteps = regexp.MustCompile("^" + strings.Join([]string{
	"1 11 11",                            // INCR, INCRBY 10 and GET
	"12 13",                              // a pipeline of two INCRs
	"14 14",                              // a transaction of INCR and GET
	"EXECABORT .*let a counter expire.*", // one of INCR and EXPIRE, which takes no ID
	".*NOTFOUND .*",                      // one of INCR on an unknown key, and INCR
	"NOTFOUND .*",                        // INCR on an unknown key
	"16",                                 // INCR
}, "\n") + "\n$")

// datedSteps is the output of a program that is given a dated key, and -dated after its other arguments.
// It has a line each for INCR and EXPIRE alone, in a pipeline and in a transaction, and one for GET.
const datedSteps = "1 true\n2 true\n3 true\n3"

// Each program is given a host, a port, a key and a token, and changes no other setting.
func TestRedisLibraries(t *testing.T) {
	needRedisLibraries(t)
	java := program{"java", "-XX:TieredStopAtLevel=1", "-cp", *redisLibraries + "/java:" + *redisLibraries + "/java/*"}
	libraries := map[string]program{
		"go-redis": {filepath.Join(*redisLibraries, "goredis")},
		"ioredis":  nodeProgram("ioredis.js"),
		"jedis":    append(java, "WithJedis"),
		"lettuce":  append(java, "WithLettuce"),
		"phpredis": {"php", redisPrograms + "phpredis.php"},
		"predis":   {"php", redisPrograms + "predis.php"},
		"redis-py": {"env", "PYTHONPATH=" + *redisLibraries + "/python", "python3", redisPrograms + "redis_py.py"},
	}
	for _, access := range []string{"open", "token"} {
		t.Run(access, func(t *testing.T) {
			c := newCluster(t, 1)
			var flags, admin []string
			if access == "token" {
				file := filepath.Join(c.dir, "admin.token")
				must.Succeed(t, os.WriteFile(file, []byte(firstAdminToken), 0o600))
				flags, admin = []string{"--admin-token-file", file}, []string{"--token-file", file}
			}
			n := c.nodes[0]
			n.spawn(append(flags, "--redis-listen", n.spare[0])...)
			c.cli(append(admin, "cluster", "init")...).succeeds()
			var token string
			if access == "token" {
				token = c.cli(append(admin, "token", "create", "app", "--role", "allocate")...).succeeds()
			}
			host, port, _ := net.SplitHostPort(n.spare[0]) // a reserved address is well formed
			for name, library := range libraries {
				c.create(name, ids.Ordered, admin...)
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					// With its standard error, so that a library's warning fails the test too.
					var out strings.Builder
					cmd := exec.CommandContext(callContext(t), library[0], slices.Concat(library[1:], program{host, port, name, token})...)
					cmd.Stdout, cmd.Stderr = &out, &out
					if err := process.Run(cmd); err != nil || !redisSteps.MatchString(out.String()) {
						t.Errorf("it ended with %v, and printed:\n%s", err, &out)
					}
				})
			}
			for _, name := range []string{"go-redis", "redis-py"} {
				c.create("daily-"+name, ids.Ordered, append(admin, "--reset", "daily")...)
				key := "daily-" + name + time.Now().UTC().Format(":20060102")
				slices.Concat(libraries[name], program{host, port, key, token, "-dated"}).prints(t, datedSteps)
			}
		})
	}
}

func TestRedisLibrariesInJavaScriptRoundLargeIDs(t *testing.T) {
	needRedisLibraries(t)
	c := newCluster(t, 1)
	n := c.nodes[0]
	n.flags = append(n.flags, "--redis-listen", n.spare[0])
	c.form()
	c.create("large", ids.Ordered, "--start", "1000000000000000001")
	host, port, _ := net.SplitHostPort(n.spare[0]) // a reserved address is well formed
	append(nodeProgram("large_ids.js"), host, port, "large").prints(t,
		"1000000000000000000 1000000000000000000 1000000000000000000 1000000000000000000\n"+
			"1000000000000000005 1000000000000000006 1000000000000000007 1000000000000000008")
}

func needRedisLibraries(t *testing.T) {
	t.Helper()
	if *redisLibraries == "" {
		t.Skip("run `.ci/run clients`, which downloads the Redis client libraries for this test")
	}
}

func nodeProgram(name string) program {
	return program{"env", "NODE_PATH=" + *redisLibraries + "/node_modules", "node", redisPrograms + name}
}
