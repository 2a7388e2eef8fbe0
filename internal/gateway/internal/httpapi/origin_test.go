package httpapi_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
)

const adminToken = "the-admin-token-of-this-test"

// allocating has a request for each route that takes IDs from the sequence s.
var allocating = []string{
	"POST /v1/sequences/s/next", "POST /v1/sequences/s/range",
	"GET /api/segment/get/s", "OPTIONS /api/segment/get/s/", "GET /api/snowflake/get/s",
	"GET /tinyid/id/nextId?bizType=s", "GET /tinyid/id/nextIdSimple/?bizType=s",
	"GET /tinyid/id/nextSegmentId?bizType=s", "POST /tinyid/id/nextSegmentIdSimple?bizType=s",
}

// agent starts an agent of the cluster, and returns its HTTP port.
func (f front) agent(token string) front {
	f.t.Helper()
	a, err := gateway.StartAgent(gateway.AgentConfig{
		Client: client.Config{Endpoints: []string{f.cluster.Nodes[0].Endpoint()}, Token: token}, HTTPListen: "127.0.0.1:0", LeafSnowflake: "s",
	})
	must.Succeed(f.t, err)
	testcluster.Run(f.t, a.Run)
	return front{f.t, a.HTTPAddress(), f.cluster}
}

// headers splits "Name: value|Name: value", and puts the front's port in place of PORT.
func (f front) headers(text string) (list []string) {
	_, port, _ := net.SplitHostPort(f.address)
	for header := range strings.SplitSeq(strings.ReplaceAll(text, "PORT", port), "|") {
		name, value, _ := strings.Cut(header, ": ")
		list = append(list, name, value)
	}
	return list
}

func TestPageOfAnotherOriginTakesNoID(t *testing.T) {
	open := start(t, node.Config{LeafSnowflake: "s"}, ids.DefineCounter("s"))
	for _, f := range []front{open, open.agent("")} {
		for _, headers := range []string{
			"Sec-Fetch-Site: cross-site", // an image
			"Sec-Fetch-Site: same-site",  // from another port
			"Sec-Fetch-Site: cross-site|X-Forwarded-For: 192.0.2.1",
			"Sec-Fetch-Site: cross-site|Authorization: Bearer made-up",
			"Sec-Fetch-Site: none|Sec-Purpose: prefetch",
			// Without HTTPS, or from an old browser.
			"Origin: http://other.example",
			"Origin: null",
			"Accept-Language: en|Referer: http://other.example/",
			// By a name or an address that only leads to loopback.
			"Accept-Language: en|Host: other.example:PORT",
			"Accept-Language: en|Host: notlocalhost:PORT",
			"Accept-Language: en|Host: 0.0.0.0:PORT",
			"Accept-Language: en|Host: [::ffff:7f00:1]:PORT",
			"Origin: http://other.example:PORT|Host: other.example:PORT|X-Forwarded-For: 192.0.2.1|Authorization: Bearer made-up",
		} {
			for _, request := range allocating {
				got := f.do(request, f.headers(headers)...)
				got.request += " with " + headers
				got.has(403, `"denied"`)
			}
		}
		f.do("GET /tinyid/id/nextId?bizType=s&token=made-up", "Sec-Fetch-Site", "cross-site").has(403, "another origin")
	}
	open.do("GET /api/segment/get/s").is("1")
}

func TestOtherCallersAreNotTakenForSuchAPage(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("s"))
	for i, headers := range []string{
		"Sec-Fetch-Site: none|Accept-Language: en", // the address bar
		"Accept-Language: en|Host: localhost:PORT", // the same in an old browser
		"Accept-Language: en|Host: [::1]:PORT",
		"Origin: http://127.0.0.1:PORT",
		// Programs, by a name of this machine.
		"Host: ids.example:PORT|User-Agent: Mozilla/5.0 PowerShell/7.4|Referer: http://other.example/",
		"Host: ids.example:PORT|Accept-Language: *|Sec-Fetch-Mode: cors",
		// A site's own page, through its proxy.
		"Sec-Fetch-Site: same-origin|Origin: https://shop.example|Host: shop.example:PORT",
		"Origin: http://shop.example|Host: shop.example",
		"Origin: http://shop.example|X-Forwarded-For: 192.0.2.1",
	} {
		got := f.do("POST /api/segment/get/s", f.headers(headers)...)
		got.request = headers
		got.is(fmt.Sprint(i + 1))
	}
	// By default nginx passes a request on with its own Host, and adds no header.
	conn, err := net.Dial("tcp", f.address)
	must.Succeed(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /api/segment/get/s HTTP/1.0\r\nHost: %s\r\nOrigin: http://shop.example\r\n\r\n", f.address)
	if got, err := io.ReadAll(conn); !strings.HasPrefix(string(got), "HTTP/1.0 200") {
		t.Errorf("got %q, %v", got, err)
	}
	// Links from other sites work where they cost nothing.
	for _, path := range []string{"/", "/v1/sequences/s", "/decodeSnowflakeId?snowflakeId=1"} {
		f.do("GET "+path, "Sec-Fetch-Site", "cross-site").has(200, "")
	}
}

func TestPageWithATokenOfItsOwnIsServed(t *testing.T) {
	secured := start(t, node.Config{AdminToken: adminToken, Anonymous: []string{"s"}}, ids.DefineCounter("s"))
	secured.cluster.CreateToken(t, "page", 0, "s")
	for _, f := range []front{secured, secured.agent(adminToken)} {
		const site, other = "Sec-Fetch-Site", "cross-site"
		f.do("POST /v1/sequences/s/next", site, other, "Authorization", "Bearer page").has(200, "ids")
		f.do("GET /tinyid/id/nextId?bizType=s&token=page", site, other).has(200, `"code":200`)
		f.send("POST /tinyid/id/nextId", strings.NewReader("bizType=s&token=page"), site, other, "Content-Type", formType).has(200, `"code":200`)
		f.do("POST /v1/sequences/s/next", site, other).has(403, "another origin")
		// This route would ignore the token, and act for a caller without one.
		f.do("GET /api/segment/get/s?token=page", site, other).has(403, "another origin")
	}
}
