package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// overloads are the cases of BenchmarkOverload, each with its smaller number of callers.
var overloads = []struct {
	load, target string
	callers      int
}{
	{"lists", "leader", 150},
	{"lists", "follower", 150},
	{"http-lists", "leader", 150},
	{"http-lists", "agent", 150},
	{"unread-lists", "leader", 400},
	{"unread-streams", "leader", 400},
	{"unread-http-lists", "leader", 400},
	{"huge-batches", "leader", 60},
	{"huge-names", "leader", 60},
	{"echoes", "leader", 100},
	{"echoes", "agent", 100},
	{"idlers", "leader", 10_000},
}

// mostCallers keeps a flood within the usual limit on file descriptors.
const mostCallers = 15_000

// BenchmarkOverload floods a cluster with default settings, whose every process has a
// memory cap. It fails on an election, on a peak of 400 MB, and on any error of a small
// caller, a probe or an admin. It needs root. Run it with -benchtime 1x and -timeout 30m.
func BenchmarkOverload(b *testing.B) {
	// The first cap is too high to change the budget or to hurry the garbage collector.
	for _, capMB := range []int{1024, 256} {
		for _, o := range overloads {
			for _, callers := range []int{o.callers, min(10*o.callers, mostCallers)} {
				b.Run(fmt.Sprintf("cap=%d/%s/%s/%d", capMB, o.load, o.target, callers), func(b *testing.B) {
					runOverload(b, capMB, o.target, flood{Load: o.load, Callers: callers})
				})
			}
		}
	}
}

func runOverload(b *testing.B, capMB int, target string, f flood) {
	// The groups come first, so that they are removed after their processes have ended.
	groups := []controlGroup{newControlGroup(b, capMB), newControlGroup(b, capMB), newControlGroup(b, capMB), newControlGroup(b, capMB)}
	c := newCluster(b, 3)
	adminFile, appFile := filepath.Join(c.dir, "admin.token"), filepath.Join(c.dir, "app.token")
	must.Succeed(b, os.WriteFile(adminFile, []byte(firstAdminToken), 0o600))
	admin := func(args ...string) string { return c.cli(append(args, "--token-file", adminFile)...).succeeds() }
	for i, n := range c.nodes {
		n.program = groups[i].program
		n.spawn("--admin-token-file", adminFile, "--redis-listen", n.spare[0])
		must.Eventually(b, n.name+" to answer", func() error { return probe(n.http) })
	}
	admin("cluster", "init")
	admin("sequence", "create", "bulk", "--prefix", "order_")
	admin("sequence", "create", "small", "--mode", "ordered")
	token := strings.TrimSpace(admin("token", "create", "app", "--role", "allocate"))
	must.Succeed(b, os.WriteFile(appFile, []byte(token), 0o600))

	flooded := c.leader()
	if target == "follower" {
		flooded = c.followers()[0]
	}
	f.GRPC, f.HTTP, f.Redis, f.Token = flooded.endpoint, flooded.http, flooded.spare[0], token
	small := func() error { return takeOverGRPC(b, flooded, token) }
	flooded.conn = dial(b, flooded.endpoint)
	if target == "agent" {
		addresses := reserveAddresses(b, 2)
		f.HTTP, f.Redis = addresses[0], addresses[1]
		agent := idraft(context.Background(), "agent", "--endpoints", flooded.endpoint, "--token-file", appFile, "--http-listen", f.HTTP, "--redis-listen", f.Redis)
		agent.Path = groups[3].program
		startInBackground(b, agent)
		must.Eventually(b, "the agent to answer", func() error { return probe(f.HTTP) })
		small = func() error { return fetch(http.MethodPost, f.HTTP, "/v1/sequences/small/next") }
	}
	term := c.largest("idraft_term")

	ctx, stopWatching := context.WithCancel(b.Context())
	defer stopWatching()
	var running sync.WaitGroup
	watch := func(who string, every time.Duration, call func() error) {
		running.Go(func() {
			var slowest time.Duration
			for ; ctx.Err() == nil; time.Sleep(every) {
				start := time.Now()
				if err := call(); err != nil {
					b.Errorf("%s: %v", who, err)
					return
				}
				slowest = max(slowest, time.Since(start))
			}
			b.ReportMetric(float64(slowest.Milliseconds()), "ms/slowest-"+who)
		})
	}
	watch("small", 10*time.Millisecond, small)
	watch("probe", 200*time.Millisecond, func() error { return probe(f.HTTP) })
	watch("admin", 500*time.Millisecond, func() error {
		conn := dial(b, flooded.endpoint)
		defer conn.Close()
		_, err := idraftv1.NewAdminServiceClient(conn).GetSequence(as(b, firstAdminToken), &idraftv1.GetSequenceRequest{Name: "small"})
		return err
	})
	served, err := f.runApart()
	stopWatching()
	running.Wait()
	must.Succeed(b, err)

	var peak float64
	for _, group := range groups {
		peak = max(peak, group.peak(b))
	}
	if now := c.largest("idraft_term"); now != term || peak >= 400e6 {
		b.Errorf("the term went from %v to %v, and the peak was %.0f MB", term, now, peak/1e6)
	}
	var turnedAway float64
	for series, value := range (&node{t: b, http: f.HTTP}).metrics() {
		if strings.HasPrefix(series, "idraft_overload_refusals_total") || strings.HasPrefix(series, "idraft_connections_evicted_total") {
			turnedAway += value
		}
	}
	if served+turnedAway == 0 {
		b.Error("the flood had no effect")
	}
	b.ReportMetric(turnedAway, "turned-away")
	b.ReportMetric(peak/1e6, "MB/peak")
	b.ReportMetric(served, "served")
	b.ReportMetric(0, "ns/op")
}

func as(t testing.TB, token string) context.Context {
	return metadata.AppendToOutgoingContext(callContext(t), "authorization", "Bearer "+token)
}

func takeOverGRPC(t testing.TB, n *node, token string) error {
	_, err := n.stub().Next(as(t, token), &idraftv1.NextRequest{Sequence: "small"})
	return err
}

func probe(address string) error { return fetch(http.MethodGet, address, "/livez") }

// fetch makes one request on a new connection.
func fetch(method, address, path string) error {
	req, _ := http.NewRequest(method, "http://"+address+path, nil)
	reply, err := (&http.Client{Timeout: callTimeout, Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	return nil
}
