package httpapi_test

import (
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/httpapi"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
)

func TestAllocation(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("s"), gapless("g"), ids.DefineUUID("u", 4),
		counter("text", func(d *ids.Definition) { d.Prefix, d.Width, d.Max = "INV-", 3, 1 }))
	f.do("POST /v1/sequences/s/next?count=2").is(`{"ids":["1","2"]}` + "\n")
	f.do("POST /v1/sequences/s/next?count=2", "Accept", "text/plain").is("3\n4\n")
	f.do("POST /v1/sequences/s/next", "Accept", "application/json, text/plain, */*").has(200, `["5"]`)
	f.do("POST /v1/sequences/s/next", "Accept", "application/json;q=0.5, text/plain").is("6\n")
	f.do("POST /v1/sequences/s/range").is(`{"first":"7","last":"1006","count":1000,"increment":1}` + "\n")
	f.do("POST /v1/sequences/u/next").has(200, "-4")
	f.do("POST /v1/sequences/text/next").has(200, `["INV-001"]`)
	f.do("POST /v1/sequences/text/next").has(409, `"reason":"exhausted"`)

	f.do("POST /v1/sequences/g/next").has(400, `"reason":"invalid"`)
	f.do("POST /v1/sequences/g/next?count=2", "Idempotency-Key", "k").has(200, `["1","2"]`)
	f.do("POST /v1/sequences/g/range?count=2", "Idempotency-Key", "k").has(200, `"first":"1","last":"2"`)
	f.do("POST /v1/sequences/g/next", "Idempotency-Key", "k").has(409, `"reason":"key_reused"`)
}

func TestNames(t *testing.T) {
	raw := []string{"a", "a/b", "a/next", "shop:{eu}.订单/x", "a+b.json"}
	encodedOnly := []string{"a//b", "a/../b", "/", "50% ?#", "a%2Fb"}
	var definitions []ids.Definition
	for _, name := range slices.Concat(raw, encodedOnly) {
		definitions = append(definitions, ids.DefineCounter(name))
	}
	f := start(t, node.Config{}, definitions...)
	f.do("POST /v1/sequences/a%2Fnext").has(405, `"error"`)
	for _, def := range definitions {
		path := url.PathEscape(def.Name)
		f.do("POST /v1/sequences/"+path+"/next").has(200, `["1"]`)
		f.do("GET /v1/sequences/"+path).has(200, `"name":"`+def.Name+`"`)
		f.do("GET /api/segment/get/" + path).is("2")
	}
	for _, name := range raw {
		f.do("POST /v1/sequences/"+name+"/next").has(200, `["3"]`)
		f.do("GET /v1/sequences/"+name).has(200, `"name":"`+name+`"`)
		f.do("GET /api/segment/get/" + name).is("4")
	}
}

func TestRefusalsCostNoID(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("s"))
	for _, route := range []string{"/v1/sequences/s/next", "/v1/sequences/s/range"} {
		for _, count := range []string{"", "0", "-1", "%2B1", "1.0", "1e3", "0x10", "1_0", "%201", "１", "1&count=1", "%zz", "1;x", "10000001", "99999999999999999999"} {
			f.do("POST "+route+"?count="+count).has(400, `"reason":"invalid"`)
		}
		f.do("POST "+route, "Idempotency-Key", "").has(400, "empty")
		f.do("POST "+route, "Idempotency-Key", "a", "Idempotency-Key", "b").has(400, "more than once")
		f.send("POST "+route, strings.NewReader(`{"count":5}`)).has(400, "no body")
		big := strings.Repeat(" ", 9000)
		f.send("POST "+route, strings.NewReader(big)).has(413, "limit")
		f.send("POST "+route, io.MultiReader(strings.NewReader(big))).has(413, "limit") // chunked
		for _, method := range []string{"GET", "HEAD", "PUT"} {
			if got := f.do(method + " " + route); got.status != 405 || got.header.Get("Allow") != "POST" {
				t.Errorf("got %+v, want 405 that allows POST", got)
			}
		}
	}
	f.do("POST /v1/sequences/%ff/next").has(400, "UTF-8")
	f.do("POST /v1/sequences/none/next").has(404, `"reason":"not_found"`)
	f.do("GET /v1/none").has(404, `"reason":"not_found"`)
	f.do("PUT /v1/sequences/s").has(405, "GET, HEAD, PATCH, DELETE")
	for _, route := range []string{"/api/segment/get/s", "/tinyid/id/nextId?bizType=s", "/tinyid/id/nextSegmentIdSimple?bizType=s"} {
		f.do("HEAD " + route).is("")
		f.send("POST "+route, strings.NewReader(strings.Repeat("x", 9000)))
	}
	f.send("POST /v1/sequences/s/next", strings.NewReader("{}")).has(200, `["1"]`)
}

func TestList(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("a1"), ids.DefineCounter("a2"), ids.DefineCounter("b"))
	var names []string
	for token, more := "", true; more; more = token != "" {
		var page struct {
			Sequences []struct{ Name string }
			Token     string `json:"next_page_token"`
		}
		must.Succeed(t, json.Unmarshal([]byte(f.do("GET /v1/sequences?search=A&page_size=1&page_token="+url.QueryEscape(token)).body), &page))
		for _, s := range page.Sequences {
			names = append(names, s.Name)
		}
		token = page.Token
	}
	if !slices.Equal(names, []string{"a1", "a2"}) {
		t.Errorf("listed %q", names)
	}
	f.do("GET /v1/sequences?search=none").is(`{"sequences":[]}` + "\n")
}

func TestTokens(t *testing.T) {
	f := start(t, node.Config{AdminToken: "the-admin-token-of-this-test"}, ids.DefineCounter("s"), gapless("other"))
	f.cluster.CreateToken(t, "app", 10, "s")
	app := []string{"Authorization", "Bearer app"}
	f.do("POST /v1/sequences/s/next").has(401, `"reason":"unauthenticated"`)
	f.do("POST /v1/sequences/other/next", app...).has(403, `"reason":"denied"`)
	f.do("GET /v1/sequences", app...).has(403, `"reason":"denied"`)
	f.do("POST /v1/sequences/s/next", app...).has(200, `["1"]`)
	f.do("GET /api/segment/get/s", app...).is("2")
	f.do("GET /api/segment/get/s").has(500, "token")
	f.do("GET /tinyid/id/nextIdSimple?bizType=s&token=app").is("3")
	f.do("GET /tinyid/id/nextIdSimple?bizType=s&token=wrong").is("")
	f.do("GET /tinyid/id/nextId?bizType=s&token=wrong").has(200, `{"data":null,"code":5,`)
	// The admin's request puts the sequence in the cache. A token without rights to it
	// must still be denied, and not be told that it is gapless.
	f.do("GET /tinyid/id/nextId?bizType=other&token=the-admin-token-of-this-test").has(200, `{"data":null,"code":6,`)
	f.do("GET /tinyid/id/nextId?bizType=other&token=app").has(200, `{"data":null,"code":5,`)
	f.do("POST /v1/sequences/s/next?count=500", app...)
	f.do("POST /v1/sequences/s/next?count=500", app...).has(429, `"reason":"limit"`)
}

func TestOpenAPIListsExactlyTheRoutes(t *testing.T) {
	var description struct{ Paths map[string]map[string]any }
	must.Succeed(t, json.Unmarshal([]byte(start(t, node.Config{}).do("GET /v1/openapi.json").body), &description))
	var described []string
	for path, methods := range description.Paths {
		for method := range methods {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(described)
	if served := slices.Sorted(slices.Values(httpapi.Operations())); !slices.Equal(described, served) {
		t.Errorf("described %q, served %q", described, served)
	}
}
