package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/internal/gateway/internal/proxy"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestAgentServesThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := simulateCluster(t, ids.DefineCounter("unique"))
		for _, def := range []*idraftv1.Definition{
			{Name: "ordered", Mode: idraftv1.Mode_MODE_ORDERED},
			idraftv1.NewDefinition(ids.DefineScrambledBits("scrambled", 53)),
			{Name: "snowflake", Kind: &idraftv1.Definition_Snowflake{Snowflake: &idraftv1.Snowflake{Layout: "twitter"}}},
		} {
			_, err := c.Admin.CreateSequence(t.Context(), &idraftv1.CreateSequenceRequest{Definition: def})
			must.Succeed(t, err)
		}
		c.CreateToken(t, "caller", 0, "*")
		a, seen := c.simulateAgent(adminToken), make(map[string]bool)
		takeSome := func() {
			t.Helper()
			for _, name := range []string{"unique", "scrambled", "snowflake"} {
				for _, token := range []string{"", "caller"} {
					for id := range strings.FieldsSeq(a.want(http.StatusOK, token, name+"/next?count=5")) {
						if seen[name+id] {
							t.Fatalf("%s gave %s twice", name, id)
						}
						seen[name+id] = true
					}
				}
			}
		}
		takeSome()
		a.want(http.StatusOK, "", "ordered/next")
		c.Nodes[0].Stop()
		takeSome()
		// This call waits for longer than the agent trusts a token without a check, so the
		// calls after it show that known tokens go on working.
		a.want(http.StatusServiceUnavailable, "", "ordered/next")
		takeSome()
	})
}

func TestCallerWithATokenNeverGetsTheAgentsRights(t *testing.T) {
	t.Parallel()
	c := startCluster(t, ids.DefineCounter("open"), ids.DefineCounter("hidden"))
	c.CreateToken(t, "narrow", 0, "open")
	a := c.startAgent(adminToken)
	for _, route := range []string{"/next", "/range"} {
		a.want(http.StatusOK, "", "hidden"+route)
		a.want(http.StatusOK, "narrow", "open"+route)
		a.want(http.StatusForbidden, "narrow", "hidden"+route)
		a.want(http.StatusUnauthorized, "unknown", "open"+route)
	}
	redis := a.dialRedis()
	redis("+OK", "AUTH", "narrow")
	redis("-NOPERM", "INCR", "hidden")
	redis("-NOPERM", "SET", "open", "9000000")

	a = c.startAgent("narrow")
	a.want(http.StatusForbidden, "", "hidden/next")
	a.want(http.StatusOK, adminToken, "hidden/next")
	a.want(http.StatusForbidden, "", "hidden/next")
}

func TestRevokedTokensStopWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := simulateCluster(t, ids.DefineCounter("s"))
		for _, name := range []string{"agent", "leaving", "staying"} {
			c.CreateToken(t, name, 0, "s")
		}
		a := c.simulateAgent("agent")
		a.want(http.StatusOK, "leaving", "s/next")
		c.revoke("leaving")
		a.await(http.StatusUnauthorized, "leaving", "s/next")
		a.want(http.StatusOK, "", "s/next")
		c.revoke("agent")
		a.await(http.StatusUnauthorized, "", "s/next")
		// More than the runway holds, which the agent can no longer refill.
		a.want(http.StatusOK, "staying", "s/next?count=50000")
	})
}

func TestRaiseThroughTheAgentClearsItsRunway(t *testing.T) {
	t.Parallel()
	redis := startCluster(t, ids.DefineCounter("s")).startAgent(adminToken).dialRedis()
	redis(":1\r", "INCR", "s")
	redis("+OK", "SET", "s", "9000000")
	redis(":9000001\r", "INCR", "s")
}

func TestRangeFromTheRunwaySpansNoIDOfAnotherClient(t *testing.T) {
	t.Parallel()
	c := startCluster(t, ids.DefineCounter("s"))
	redis := c.startAgent(adminToken).dialRedis()
	redis(":1\r", "INCR", "s") // the runway now ends at 1000
	if id, err := c.Client.Sequence("s").Next(t.Context()); id != 1001 {
		t.Fatalf("the other client got %d, %v", id, err)
	}
	redis(":999\r", "INCRBY", "s", "998")
	redis(":1010\r", "INCRBY", "s", "5") // 1000 and 1002 to 1005 form no range, and are discarded
}

func TestAgentKeepsTheOrderOfAMixedPipeline(t *testing.T) {
	t.Parallel()
	ordered := ids.DefineCounter("ordered")
	ordered.Mode, ordered.Start = ids.Ordered, 101
	c := startCluster(t, ids.DefineCounter("held"), ordered)
	conn := c.startAgent(adminToken).connectRedis()
	fmt.Fprint(conn, "INCR held\r\nINCR ordered\r\nINCR held\r\nINCR ordered\r\nQUIT\r\n")
	if got, err := io.ReadAll(conn); string(got) != ":1\r\n:101\r\n:2\r\n:102\r\n+OK\r\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAgentGivesNoRangeOfAScrambledSequence(t *testing.T) {
	t.Parallel()
	c := startCluster(t, ids.DefineScrambledBits("scrambled", 53))
	p, err := proxy.New(c.clientConfig(adminToken))
	must.Succeed(t, err)
	defer p.Close()
	reply, err := idraftv1.NewIDServiceClient(p).Batch(t.Context(), &idraftv1.BatchRequest{
		Requests: []*idraftv1.RangeRequest{{Sequence: "scrambled", Count: new(int64(1))}},
	})
	must.Succeed(t, err)
	if result := reply.GetResults()[0]; !errors.Is(result.GetError().AsError(), ids.ErrInvalid) {
		t.Errorf("got %v", result)
	}
}

// If the agent made up a key, the caller could not repeat it after a lost reply, which
// would leave a gap.
func TestAgentDemandsAKeyForAGaplessSequence(t *testing.T) {
	t.Parallel()
	gapless := ids.DefineCounter("gapless")
	gapless.Mode = ids.Gapless
	c := startCluster(t, gapless)
	c.startAgent(adminToken).want(http.StatusBadRequest, "", "gapless/next")
}

func TestSetFailsIfTheRunwayWouldStayBelowIt(t *testing.T) {
	t.Parallel()
	small := ids.DefineCounter("small")
	small.Max = 1000
	c := startCluster(t, small)
	redis := c.startAgent(adminToken).dialRedis()
	redis(":1\r", "INCR", "small")
	for err := error(nil); err == nil; { // exhausts the sequence, while the agent's runway holds lower IDs
		_, err = c.Client.Sequence("small").Next(t.Context())
	}
	redis("-REFUSED", "SET", "small", "1000")
}

func TestARequestOverTheRateFailsAloneOnAnAgent(t *testing.T) {
	t.Parallel()
	ordered := ids.DefineCounter("s")
	ordered.Mode = ids.Ordered
	c := startCluster(t, ordered)
	c.CreateToken(t, "slow", 1, "s")
	conn := c.startAgent("slow").connectRedis()
	fmt.Fprint(conn, "INCRBY s 500\r\nINCR s\r\nQUIT\r\n")
	if got, err := io.ReadAll(conn); !strings.HasPrefix(string(got), "-LIMIT") || !strings.Contains(string(got), "\r\n:1\r\n") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestImportTakesEffectInsideTheLeadersWindow(t *testing.T) {
	t.Parallel()
	c := startCluster(t, ids.DefineCounter("s"))
	wantNext := func(want int64) {
		t.Helper()
		if got, err := c.Client.Sequence("s").Next(t.Context()); got != want {
			t.Fatalf("got %d, %v, want %d", got, err, want)
		}
	}
	runImport := func(dryRun bool) {
		t.Helper()
		_, err := c.Admin.Import(t.Context(), &idraftv1.ImportRequest{
			Counters: []*idraftv1.ImportedCounter{{Definition: &idraftv1.Definition{Name: "s"}, Next: 10, Skip: 5}}, DryRun: dryRun,
		})
		must.Succeed(t, err)
	}
	wantNext(1)
	runImport(true)
	wantNext(2)
	runImport(false)
	wantNext(15)
	runImport(false)
	wantNext(16)
}

// absentCluster returns the configuration for a cluster that does not exist.
func absentCluster(t *testing.T) client.Config {
	return client.Config{Endpoints: []string{"unix:" + filepath.Join(t.TempDir(), "none")}}
}

func TestSocketMode(t *testing.T) {
	for given, want := range map[fs.FileMode]fs.FileMode{0: 0o660, 0o600: 0o600, 0o666: 0o666} {
		path := filepath.Join(t.TempDir(), "s")
		a, err := gateway.StartAgent(gateway.AgentConfig{Client: absentCluster(t), RedisListen: "unix:" + path, SocketMode: given})
		must.Succeed(t, err)
		testcluster.Run(t, a.Run)
		info, err := os.Stat(path)
		must.Succeed(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("got mode %v, want %v", got, want)
		}
	}
}

func TestAddressBeyondLoopbackIsRefusedBeforeListening(t *testing.T) {
	// Listening here would fail with another error.
	unusable := "unix:" + filepath.Join(t.TempDir(), "missing", "s")
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		for _, cfg := range []gateway.AgentConfig{{HTTPListen: unusable, RedisListen: address}, {HTTPListen: address, RedisListen: unusable}} {
			cfg.Client = absentCluster(t)
			if _, err := gateway.StartAgent(cfg); !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), "beyond loopback") {
				t.Errorf("%s: got %v", address, err)
			}
		}
	}
}

func TestAStoppedAgentHasLetGoOfItsSockets(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	cfg := gateway.AgentConfig{Client: absentCluster(t), HTTPListen: "unix:http", RedisListen: "unix:redis"}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 200 {
		a, err := gateway.StartAgent(cfg)
		must.Succeed(t, err)
		a.Stop(ended)
		left, err := os.ReadDir(".")
		must.Succeed(t, errors.Join(err, a.Run(ended)))
		if len(left) > 0 {
			t.Fatalf("the stopped agent still had %v", left)
		}
	}
}
