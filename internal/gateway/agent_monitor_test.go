package gateway_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/proxy"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// monitored is the proxy of an agent of a simulated cluster, with its log and metrics.
type monitored struct {
	idraftv1.IDServiceClient
	t       *testing.T
	log     string
	metrics *prometheus.Registry
}

func monitor(t *testing.T, c testcluster.Cluster, config client.Config) monitored {
	t.Helper()
	for _, n := range c.Nodes {
		config.Endpoints = append(config.Endpoints, n.Endpoint())
	}
	config.Dial = c.Network.Start("agent").Dial
	p, err := proxy.New(config)
	must.Succeed(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must.Succeed(t, err)
	metrics := prometheus.NewRegistry()
	m := proxy.NewMonitor(p, slog.New(slog.NewTextHandler(log, nil)), metrics)
	testcluster.Run(t, func(ctx context.Context) error {
		defer log.Close()
		m.Watch(ctx)
		return p.Close()
	})
	return monitored{idraftv1.NewIDServiceClient(m), t, log.Name(), metrics}
}

// wantLog wants one line for each phrase, and no other.
func (m monitored) wantLog(phrases ...string) {
	m.t.Helper()
	text, err := os.ReadFile(m.log)
	must.Succeed(m.t, err)
	lines := strings.SplitAfter(string(text), "\n")
	if len(lines) != len(phrases)+1 {
		m.t.Fatalf("want %q, but the log is:\n%s", phrases, text)
	}
	for i, phrase := range phrases {
		if !strings.Contains(lines[i], phrase) {
			m.t.Errorf("want %q in %s", phrase, lines[i])
		}
	}
}

func (m monitored) wantMetric(name string, want float64) {
	m.t.Helper()
	families, err := m.metrics.Gather()
	must.Succeed(m.t, err)
	for _, family := range families {
		if one := family.GetMetric()[0]; family.GetName() == name && one.GetGauge().GetValue()+one.GetCounter().GetValue() == want {
			return
		}
	}
	m.t.Errorf("want %s %v in %v", name, want, families)
}

func TestAgentReportsAnOutageAndWhatRunsDry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ordered := ids.DefineCounter("ordered")
		ordered.Mode = ids.Ordered
		layout, err := ids.NewLayout("twitter", 0, time.Time{})
		must.Succeed(t, err)
		c := simulateCluster(t, ids.DefineCounter("s"), ids.DefineCounter("redis"), ordered, ids.DefineSnowflake("flakes", layout))
		m := monitor(t, c.Cluster, client.Config{Token: adminToken, Timeout: 2 * time.Second})
		next := func(ctx context.Context, name string, count int64, served bool) {
			t.Helper()
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			if _, err := m.Next(ctx, &idraftv1.NextRequest{Sequence: name, Count: &count}); (err == nil) != served {
				t.Fatalf("%d of %s: %v", count, name, err)
			}
		}
		for _, name := range []string{"s", "redis", "ordered", "flakes"} {
			next(t.Context(), name, 1, true)
		}
		m.wantLog()

		heal := c.Network.Isolate("agent")
		time.Sleep(15 * time.Second)
		next(t.Context(), "s", 1, true)
		next(t.Context(), "ordered", 1, false)
		next(t.Context(), "unused", 1, false)
		next(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer unchecked"), "s", 1, false)
		m.wantLog("is unavailable")
		m.wantMetric("idraft_agent_outage", 1)

		for range 3 {
			next(t.Context(), "s", 50_000, false)
		}
		_, err = m.Batch(t.Context(), &idraftv1.BatchRequest{Requests: []*idraftv1.RangeRequest{{Sequence: "redis", Count: new(int64(1000))}}})
		must.Succeed(t, err)
		time.Sleep(time.Minute)
		next(t.Context(), "flakes", 1, false)
		m.wantMetric("idraft_agent_dry_requests_total", 5)

		heal()
		time.Sleep(30 * time.Second)
		m.wantLog("is unavailable", "sequence=s ", "sequence=redis", "sequence=flakes", "available again")
		m.wantMetric("idraft_agent_outage", 0)
		m.wantMetric("idraft_agent_outages_total", 1)
	})
}

func TestOnlyALostQuorumIsAnOutageToAnAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Simulate(t, 3, node.Config{})
		m := monitor(t, c, client.Config{})
		time.Sleep(time.Second)
		c.Nodes[0].Stop()
		time.Sleep(15 * time.Second)
		m.wantLog()
		c.Nodes[1].Stop()
		time.Sleep(15 * time.Second)
		m.wantLog("is unavailable")
	})
}

func TestAgentServesMetrics(t *testing.T) {
	t.Parallel()
	a := startCluster(t, ids.DefineCounter("s")).startAgent(adminToken)
	a.want(http.StatusOK, "", "s/next")
	a.want(http.StatusNotFound, "", "none/next")
	reply, err := http.Get("http://" + a.HTTPAddress() + "/metrics")
	must.Succeed(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must.Succeed(t, err)
	for _, want := range []string{
		`idraft_agent_requests_total{method="Next",result="ok"} 1`, `idraft_agent_requests_total{method="Next",result="not_found"} 1`, "go_goroutines",
	} {
		if !strings.Contains(string(body), want) {
			t.Errorf("want %s in:\n%s", want, body)
		}
	}
}
