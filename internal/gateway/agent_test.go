package gateway_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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
		c := simulateCluster(t, "unique")
		for _, def := range []*idraftv1.Definition{
			{Name: "ordered", Mode: idraftv1.Mode_MODE_ORDERED},
			idraftv1.NewDefinition(ids.DefineScrambledBits("scrambled", 53)),
			{Name: "snowflake", Kind: &idraftv1.Definition_Snowflake{Snowflake: &idraftv1.Snowflake{Layout: "twitter"}}},
		} {
			_, err := c.admin.CreateSequence(t.Context(), &idraftv1.CreateSequenceRequest{Definition: def})
			must.Succeed(t, err)
		}
		c.allow("caller", "*")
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
		c.stop()
		takeSome()
		// This waits for longer than a token is trusted unchecked.
		a.want(http.StatusServiceUnavailable, "", "ordered/next")
		takeSome()
	})
}

func TestCallerNeverBorrowsTheAgentsRights(t *testing.T) {
	t.Parallel()
	c := startCluster(t, "open", "hidden")
	c.allow("narrow", "open")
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
		c := simulateCluster(t, "s")
		for _, name := range []string{"agent", "leaving", "staying"} {
			c.allow(name, "s")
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
	redis := startCluster(t, "s").startAgent(adminToken).dialRedis()
	redis(":1\r", "INCR", "s")
	redis("+OK", "SET", "s", "9000000")
	redis(":9000001\r", "INCR", "s")
}

func TestRangeFromTheRunwaySpansNoIDOfAnotherClient(t *testing.T) {
	t.Parallel()
	c := startCluster(t, "s")
	redis := c.startAgent(adminToken).dialRedis()
	redis(":1\r", "INCR", "s") // the runway now ends at 1000
	if id, err := c.client.Sequence("s").Next(t.Context()); id != 1001 {
		t.Fatalf("the other client got %d, %v", id, err)
	}
	redis(":999\r", "INCRBY", "s", "998")
	redis(":1010\r", "INCRBY", "s", "5") // 1000 and 1002 to 1005 are given up
}

func TestAgentKeepsTheOrderOfAMixedPipeline(t *testing.T) {
	t.Parallel()
	c, ordered := startCluster(t, "held"), ids.DefineCounter("ordered")
	ordered.Mode, ordered.Start = ids.Ordered, 101
	must.Succeed(t, c.client.Ensure(t.Context(), ordered))
	conn, err := net.Dial("tcp", c.startAgent(adminToken).RedisAddress())
	must.Succeed(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "INCR held\r\nINCR ordered\r\nINCR held\r\nINCR ordered\r\nQUIT\r\n")
	if got, err := io.ReadAll(conn); string(got) != ":1\r\n:101\r\n:2\r\n:102\r\n+OK\r\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAgentGivesNoRangeOfAScrambledSequence(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	must.Succeed(t, c.client.Ensure(t.Context(), ids.DefineScrambledBits("scrambled", 53)))
	r, err := proxy.New(client.Config{Endpoints: []string{c.endpoint}, Token: adminToken})
	must.Succeed(t, err)
	defer r.Close()
	reply, err := idraftv1.NewIDServiceClient(r).Batch(t.Context(), &idraftv1.BatchRequest{
		Requests: []*idraftv1.RangeRequest{{Sequence: "scrambled", Count: new(int64(1))}},
	})
	must.Succeed(t, err)
	if result := reply.GetResults()[0]; !errors.Is(result.GetError().AsError(), ids.ErrInvalid) {
		t.Errorf("got %v", result)
	}
}

// A key that the agent made up could not be repeated, so a lost reply would leave a gap.
func TestAgentDemandsAKeyForAGaplessSequence(t *testing.T) {
	t.Parallel()
	c, gapless := startCluster(t), ids.DefineCounter("gapless")
	gapless.Mode = ids.Gapless
	must.Succeed(t, c.client.Ensure(t.Context(), gapless))
	c.startAgent(adminToken).want(http.StatusBadRequest, "", "gapless/next")
}

func TestSetNeverSaysOKAboveTheAgentsNextID(t *testing.T) {
	t.Parallel()
	c, small := startCluster(t), ids.DefineCounter("small")
	small.Max = 1000
	must.Succeed(t, c.client.Ensure(t.Context(), small))
	redis := c.startAgent(adminToken).dialRedis()
	redis(":1\r", "INCR", "small")
	for err := error(nil); err == nil; { // the cluster reaches the max, and the runway lies below
		_, err = c.client.Sequence("small").Next(t.Context())
	}
	redis("-REFUSED", "SET", "small", "1000")
}

func TestARequestOverTheRateFailsAloneOnAnAgent(t *testing.T) {
	t.Parallel()
	c, ordered := startCluster(t), ids.DefineCounter("s")
	ordered.Mode = ids.Ordered
	must.Succeed(t, c.client.Ensure(t.Context(), ordered))
	_, err := c.admin.CreateToken(t.Context(), &idraftv1.CreateTokenRequest{
		Token: &idraftv1.Token{Name: "slow", Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"s"}, Rate: 1}, Secret: "slow",
	})
	must.Succeed(t, err)
	conn, err := net.Dial("tcp", c.startAgent("slow").RedisAddress())
	must.Succeed(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "INCRBY s 500\r\nINCR s\r\nQUIT\r\n")
	if got, err := io.ReadAll(conn); !strings.HasPrefix(string(got), "-LIMIT") || !strings.Contains(string(got), "\r\n:1\r\n") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestImportTakesEffectInsideTheLeadersWindow(t *testing.T) {
	t.Parallel()
	c := startCluster(t, "s")
	wantNext := func(want int64) {
		t.Helper()
		if got, err := c.client.Sequence("s").Next(t.Context()); got != want {
			t.Fatalf("got %d, %v, want %d", got, err, want)
		}
	}
	take := func(dryRun bool) {
		t.Helper()
		_, err := c.admin.Import(t.Context(), &idraftv1.ImportRequest{
			Counters: []*idraftv1.ImportedCounter{{Definition: &idraftv1.Definition{Name: "s"}, Next: 10, Skip: 5}}, DryRun: dryRun,
		})
		must.Succeed(t, err)
	}
	wantNext(1)
	take(true)
	wantNext(2)
	take(false)
	wantNext(15)
	take(false)
	wantNext(16)
}

// absent is a cluster that is not there.
func absent(t *testing.T) client.Config {
	return client.Config{Endpoints: []string{"unix:" + filepath.Join(t.TempDir(), "none")}}
}

func TestSocketMode(t *testing.T) {
	for given, want := range map[fs.FileMode]fs.FileMode{0: 0o660, 0o600: 0o600, 0o666: 0o666} {
		path := filepath.Join(t.TempDir(), "s")
		a, err := gateway.StartAgent(gateway.AgentConfig{Client: absent(t), RedisListen: "unix:" + path, SocketMode: given})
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
			cfg.Client = absent(t)
			if _, err := gateway.StartAgent(cfg); !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), "beyond loopback") {
				t.Errorf("%s: got %v", address, err)
			}
		}
	}
}

// dialRedis returns a function that sends a command and checks how its reply begins.
func (a agent) dialRedis() func(want string, command ...string) {
	conn, err := net.Dial("tcp", a.RedisAddress())
	must.Succeed(a.t, err)
	a.t.Cleanup(func() { _ = conn.Close() })
	must.Succeed(a.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	replies := bufio.NewReader(conn)
	return func(want string, command ...string) {
		a.t.Helper()
		fmt.Fprintf(conn, "*%d\r\n", len(command))
		for _, word := range command {
			fmt.Fprintf(conn, "$%d\r\n%s\r\n", len(word), word)
		}
		if got, err := replies.ReadString('\n'); !strings.HasPrefix(got, want) {
			a.t.Fatalf("%v: got %q, %v, want %q", command, got, err, want)
		}
	}
}
