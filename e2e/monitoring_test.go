package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestProbes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	n := c.nodes[0]
	probe := func(path string, want int, text string) {
		t.Helper()
		if code, body := n.get(path); code != want || !strings.Contains(body, text) {
			t.Errorf("%s says %d %q, want %d and %q", path, code, body, want, text)
		}
	}
	n.start()
	probe("/livez", http.StatusOK, "ok")
	probe("/readyz", http.StatusServiceUnavailable, "idraft cluster init")
	c.cli("cluster", "init").succeeds()
	probe("/livez", http.StatusOK, "ok")
	probe("/readyz", http.StatusOK, "ok")
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.create("seats", ids.Gapless, "--max", "100")
	c.cli("range", "seats", "25").succeeds()

	m := c.nodes[0].metrics()
	for series, want := range map[string]float64{
		`idraft_is_leader`:                                         1,
		`idraft_has_leader`:                                        1,
		`idraft_ready`:                                             1,
		`idraft_sequences`:                                         1,
		`idraft_ids_granted_total{mode="gapless"}`:                 25,
		`idraft_sequence_used_ratio{sequence="seats"}`:             0.25,
		`idraft_requests_total{code="OK",method="CreateSequence"}`: 1,
	} {
		if m[series] != want {
			t.Errorf("%s is %v, want %v", series, m[series], want)
		}
	}
	for _, series := range []string{
		`idraft_term`,
		`idraft_applied_index`,
		`idraft_leader_changes_total`,
		`idraft_commit_duration_seconds_count`,
		`idraft_sync_duration_seconds_count`,
		`idraft_request_duration_seconds_count{method="CreateSequence"}`,
	} {
		if m[series] <= 0 {
			t.Errorf("%s is missing or 0", series)
		}
	}
}

func TestMetricsHaveBoundedLabels(t *testing.T) {
	t.Parallel()
	const sequences, labelled = 250, 100
	c := startCluster(t, 1)
	ctx, cl := callContext(t), c.client(client.Config{})
	var all sync.WaitGroup
	for i := range sequences {
		all.Go(func() {
			name := fmt.Sprint("tenant-", i)
			err := cl.Ensure(ctx, ids.DefineCounter(name))
			if err == nil {
				_, err = cl.Sequence(name).Next(ctx)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	c.create("nearly-full", ids.Gapless, "--max", "10")
	c.cli("range", "nearly-full", "9").succeeds()
	c.cli("next", "no-such-name").fails()

	m := c.nodes[0].metrics()
	counts := make(map[string]int)
	for series := range m {
		if name, labels, _ := strings.Cut(series, "{"); strings.Contains(labels, "tenant-") {
			counts[name]++
		} else if strings.Contains(labels, "no-such-name") {
			t.Errorf("a caller has made the series %s", series)
		}
	}
	for name, count := range counts {
		if count > labelled {
			t.Errorf("%s has %d series", name, count)
		}
	}
	if used := m[`idraft_sequence_used_ratio{sequence="nearly-full"}`]; used != 0.9 {
		t.Errorf("the fullest sequence shows as %v used", used)
	}
}

func TestHealthyClusterLogsNoTrouble(t *testing.T) {
	t.Parallel()
	c := startSteadyCluster(t)
	l := c.startLoad()
	c.cli("status").succeeds()
	c.cli("next", "missing").fails() // the caller's mistake is not the node's
	l.finish()
	c.awaitSameState()
	for _, n := range c.nodes {
		wantText(t, n.log(), "level=INFO")
		for line := range strings.Lines(n.log()) {
			if !strings.Contains(line, " level=INFO ") {
				t.Errorf("%s logged: %s", n.name, line)
			}
		}
	}
}

// BenchmarkIdleMemory reports the resident memory of the largest of three nodes
// that have served a little and are now idle.
func BenchmarkIdleMemory(b *testing.B) {
	c := startCluster(b, 3)
	c.startLoad().finish()
	c.awaitSameState()
	var largest float64
	for b.Loop() {
		for _, n := range c.nodes {
			largest = max(largest, n.metrics()["process_resident_memory_bytes"])
		}
	}
	if largest == 0 {
		b.Skip("this system does not report resident memory")
	}
	b.ReportMetric(largest/1e6, "MB-resident")
	b.ReportMetric(0, "ns/op")
}

func readDeployed(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "deploy", name))
	must.Succeed(t, err)
	return string(content)
}

// Some metrics exist only on a secured node. This one runs on the systemd unit's
// variables, which checks those too.
func TestAlertsAndDashboardNameOnlyExportedMetrics(t *testing.T) {
	t.Parallel()
	must.Succeed(t, watchSources())
	dashboard := readDeployed(t, "monitoring/dashboard.json")
	if !json.Valid([]byte(dashboard)) {
		t.Error("the dashboard is not JSON")
	}
	named := regexp.MustCompile(`\bidraft_\w+`).FindAllString(readDeployed(t, "monitoring/alerts.yaml")+dashboard, -1)
	slices.Sort(named)
	if named = slices.Compact(named); len(named) == 0 {
		t.Fatal("no metric is named")
	}

	dir, a, token := t.TempDir(), reserveAddresses(t, 3), rand.Text()+rand.Text()
	ca, tokenFile := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "admin-token")
	runCLI(t, "cert", "create", "--dir", dir, "127.0.0.1").succeeds()
	must.Succeed(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	local := strings.NewReplacer(
		"/etc/idraft/n1", filepath.Join(dir, "127.0.0.1"), "/etc/idraft", dir,
		"n1.example:7400", a[0], "n1.example:7401", a[1], ":7400", a[0], ":7401", a[1], ":7402", a[2])
	serve := idraft(t.Context(), "serve", "--data", filepath.Join(dir, "data"))
	for _, setting := range regexp.MustCompile(`(?m)^IDRAFT_.*`).FindAllString(readDeployed(t, "systemd/idraft.env"), -1) {
		serve.Env = append(serve.Env, local.Replace(setting))
	}
	startInBackground(t, serve)

	authority, err := os.ReadFile(ca)
	must.Succeed(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	scraper := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	exports := func(names ...string) error {
		req, err := http.NewRequestWithContext(callContext(t), http.MethodGet, "https://"+a[2]+"/metrics", nil)
		must.Succeed(t, err)
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		resp, err := scraper.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^` + name + `[ {]`).Match(body) {
				err = errors.Join(err, fmt.Errorf("%s is not exported", name))
			}
		}
		return err
	}

	must.Eventually(t, "the node to answer", func() error { return exports() })
	for _, words := range []string{
		"cluster init", "sequence create events --snowflake twitter", "sequence create orders", "next orders",
		"sequence create invoices --mode gapless --scoped --ledger", "archive enable " + newDirectory(t).url,
	} {
		runCLI(t, append(strings.Fields(words), "--endpoints", a[0], "--tls-ca", ca, "--token-file", tokenFile)...).succeeds()
	}
	must.Eventually(t, "every metric", func() error { return exports(named...) })

	// The alert IdraftSequencesUnwatched detects a scrape without a token by this difference.
	token = ""
	must.Succeed(t, exports("idraft_ready"))
	wantText(t, fmt.Sprint(exports("idraft_sequences")), "not exported")
}

func TestMetricsShowTheFullestLedgersAndSeries(t *testing.T) {
	t.Parallel()
	const labelled = 100
	c := startCluster(t, 1)
	ctx, cl := callContext(t), c.client(client.Config{})
	var all sync.WaitGroup
	for i := range labelled + 20 {
		all.Go(func() {
			def := ids.DefineCounter(fmt.Sprint("empty-", i))
			def.Mode, def.Scoped, def.Ledger = ids.Gapless, true, true
			if err := cl.Ensure(ctx, def.WithDefaults()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	c.create("invoices", ids.Gapless, "--scoped", "--max-series", "4", "--ledger", "--max-ledger-rows", "3")
	for i, scope := range []string{"x", "y", "x"} {
		must.Succeed(t, c.takeInvoice(scope, fmt.Sprint(i)))
	}
	wantText(t, fmt.Sprint(c.takeInvoice("x", "one too many")), "is full")

	m := c.nodes[0].metrics()
	for name, want := range map[string]float64{"idraft_ledger_used_ratio": 1, "idraft_series_used_ratio": 0.5} {
		count := 0
		for series := range m {
			if strings.HasPrefix(series, name+"{") {
				count++
			}
		}
		if got := m[name+`{sequence="invoices"}`]; got != want || count != labelled {
			t.Errorf("%s is %v, want %v, and names %d sequences", name, got, want, count)
		}
	}
	if series, bytes := m["idraft_cluster_series_used_ratio"], m["idraft_cluster_ledger_used_ratio"]*(4<<30); series != 2e-7 || bytes < 400 || bytes > 700 {
		t.Errorf("the cluster has used %v of its series, and %v bytes", series, bytes)
	}
}
