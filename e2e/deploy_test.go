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
	"testing"

	"github.com/idraft/idraft/internal/must"
)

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

	dir, a, token := t.TempDir(), reserveAddresses(t), rand.Text()+rand.Text()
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
	serve.Stderr = t.Output()
	must.Succeed(t, serve.Start())
	t.Cleanup(func() { _ = serve.Wait() }) // killed by the end of the test's context

	authority, err := os.ReadFile(ca)
	must.Succeed(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	scraper := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	exports := func(names ...string) error {
		req, err := http.NewRequestWithContext(within(t), http.MethodGet, "https://"+a[2]+"/metrics", nil)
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

	eventually(t, "the node to answer", func() error { return exports() })
	for _, words := range []string{"cluster init", "sequence create events --snowflake twitter", "sequence create orders", "next orders"} {
		runCLI(t, append(strings.Fields(words), "--endpoints", a[0], "--tls-ca", ca, "--token-file", tokenFile)...).succeeds()
	}
	eventually(t, "every metric", func() error { return exports(named...) })

	// IdraftSequencesUnwatched knows a scrape without a token by this difference.
	token = ""
	must.Succeed(t, exports("idraft_ready"))
	wantText(t, fmt.Sprint(exports("idraft_sequences")), "not exported")
}
