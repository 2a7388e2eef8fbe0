package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestTheLedgerThroughAnAgentKnowsEachCaller(t *testing.T) {
	t.Parallel()
	def := ids.DefineCounter("invoices")
	def.Mode, def.Ledger, def.MaxLedgerRows = ids.Gapless, true, 100
	c := startCluster(t, def)
	c.CreateToken(t, "agent", 0, "*")
	c.CreateToken(t, "shop", 0, "*")
	a := c.startAgent("agent")
	a.want(http.StatusOK, "", "invoices/next#a")
	a.want(http.StatusOK, "shop", "invoices/next#b")

	for _, test := range []struct {
		token, method, path string
		status              int
		part                string
	}{
		{"", "GET", "?key=a", http.StatusOK, `"token":"agent"`},
		{"shop", "GET", "?id=2", http.StatusOK, `"token":"shop"`},
		{"shop", "GET", "?id=1", http.StatusNotFound, "another token"},
		{"", "POST", "/void?id=2&reason=cancelled", http.StatusNotFound, "another token"},
		{"shop", "POST", "/void?id=2&reason=cancelled", http.StatusOK, `"void_token":"shop"`},
		{"", "GET", "", http.StatusForbidden, "admin"},
		{adminToken, "GET", "?format=csv", http.StatusOK, ",b,shop,,void,cancelled,"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), test.method, "http://"+a.HTTPAddress()+"/v1/ledgers/invoices"+test.path, nil)
		must.Succeed(t, err)
		if test.token != "" {
			request.Header.Set("Authorization", "Bearer "+test.token)
		}
		reply, err := a.http.Do(request)
		must.Succeed(t, err)
		body, err := io.ReadAll(reply.Body)
		must.Succeed(t, err)
		must.Succeed(t, reply.Body.Close())
		if reply.StatusCode != test.status || !strings.Contains(string(body), test.part) {
			t.Errorf("%+v: got %d %s", test, reply.StatusCode, body)
		}
	}
}
