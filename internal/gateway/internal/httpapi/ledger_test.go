package httpapi_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func withLedger(name string) ids.Definition {
	return counter(name, func(d *ids.Definition) {
		d.Mode, d.Ledger, d.MaxLedgerRows, d.MaxRange = ids.Gapless, true, ids.DefaultMaxLedgerRows, 1_000_000
	})
}

func TestLedgerRoutes(t *testing.T) {
	const secret = "the-admin-token-of-this-test"
	f := start(t, node.Config{AdminToken: secret}, withLedger("eu/invoices"))
	f.cluster.CreateToken(t, "shop", 0, "*")
	as := func(token, request string, headers ...string) response {
		return f.do(request, append(headers, "Authorization", "Bearer "+token)...)
	}
	const ledger, void = "GET /v1/ledgers/eu/invoices", "POST /v1/ledgers/eu/invoices/void"
	as(secret, ledger).is("{\"rows\": []}\n")
	as("shop", "POST /v1/sequences/eu/invoices/next", "Idempotency-Key", "=1+1").has(http.StatusOK, `"1"`)
	as(secret, "POST /v1/sequences/eu/invoices/range?count=999", "Idempotency-Key", "b").has(http.StatusOK, `"1000"`)

	as("shop", ledger+"?id=1").has(http.StatusOK, `"key":"=1+1","token":"shop"`)
	as("shop", ledger+"?key=%3D1%2B1&format=csv").has(http.StatusOK, ",'=1+1,shop,,issued,")
	as("shop", void+"?id=1&reason=order+cancelled").has(http.StatusOK, `"state":"void","reason":"order cancelled"`)
	as("shop", void+"?id=2&reason=mine").has(http.StatusNotFound, "another token")
	as("shop", ledger+"?key=b").has(http.StatusNotFound, "another token")
	as("shop", ledger).has(http.StatusForbidden, "admin")
	f.do(ledger).has(http.StatusUnauthorized, "token")

	var listed struct{ Rows []view.LedgerRow }
	must.Succeed(t, json.Unmarshal([]byte(as(secret, ledger+"?from=2001-01-01").body), &listed))
	if rows := listed.Rows; len(rows) != 1000 || rows[0].State != "void" || rows[999].ID != "1000" {
		t.Errorf("listed %d rows: %+.2v", len(rows), rows)
	}
	csv := as(secret, ledger, "Accept", "text/csv")
	if lines := strings.Count(csv.body, "\n"); lines != 1001 || !strings.HasPrefix(csv.header.Get("Content-Type"), "text/csv") {
		t.Errorf("CSV has %d lines, and the headers %v", lines, csv.header)
	}
	as(secret, ledger+"?to=2001-01-01").is("{\"rows\": []}\n")
	as(secret, "HEAD /v1/ledgers/eu/invoices").is("")
	as(secret, "GET /v1/ledgers/missing?format=csv").has(http.StatusNotFound, `\"missing\"`)
	as(secret, "GET /v1/ledgers/eu/invoices/void?id=2&reason=x").has(http.StatusMethodNotAllowed, "POST")

	for request, want := range map[string]string{
		ledger + "?tenant=acme":          "no parameter",
		ledger + "?scope=acme":           "scope",
		ledger + "?date=2027":            "does not reset",
		ledger + "?scope=":               "not empty",
		ledger + "?id=%ff":               "UTF-8",
		ledger + "?id=1&id=2":            "id",
		ledger + "?id=1&key=b":           "no parameter",
		ledger + "?id=1&from=2027-01-01": "no parameter",
		ledger + "?from=2027-02-30":      "2027-02-30",
		ledger + "?format=xml":           "json or csv",
		void + "?id=2":                   "a reason",
		void + "?id=2&reason=a%0Ab":      "the reason",
	} {
		as(secret, request).has(http.StatusBadRequest, want)
	}
}

func TestAListingThatBreaksOffIsNoCompleteResponse(t *testing.T) {
	f := start(t, node.Config{}, withLedger("invoices"))
	// That is far more than the sockets' buffers hold.
	f.do("POST /v1/sequences/invoices/range?count=1000000", "Idempotency-Key", "a").has(http.StatusOK, "1000000")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+f.address+"/v1/ledgers/invoices?format=csv", nil)
	must.Succeed(t, err)
	reply, err := http.DefaultClient.Do(request)
	must.Succeed(t, err)
	defer reply.Body.Close()

	_, err = f.cluster.Admin.TrimLedger(t.Context(), &idraftv1.TrimLedgerRequest{Name: "invoices", Before: "2999-01-01"})
	must.Succeed(t, err)
	body, err := io.ReadAll(reply.Body)
	if err == nil || !strings.HasSuffix(string(body), "\n"+view.Incomplete+"\n") {
		t.Errorf("the response ends with %q and the error %v", body[max(0, len(body)-100):], err)
	}
}

func TestAPageOfAnotherOriginReadsNoLedger(t *testing.T) {
	f := start(t, node.Config{}, withLedger("invoices"))
	f.do("GET /v1/ledgers/invoices", "Sec-Fetch-Site", "cross-site").has(http.StatusForbidden, "another origin")
	f.do("GET /v1/ledgers/invoices", "Sec-Fetch-Site", "none").has(http.StatusOK, "rows")
}
