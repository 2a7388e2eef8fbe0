package httpapi_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
)

const formType = "application/x-www-form-urlencoded"

// front is the HTTP port of a cluster of one node.
type front struct {
	t       *testing.T
	address string
	cluster testcluster.Cluster
}

func start(t *testing.T, cfg node.Config, definitions ...ids.Definition) front {
	t.Helper()
	t.Parallel()
	c := testcluster.Start(t, 1, cfg, definitions...)
	return front{t, c.Nodes[0].HTTPAddress(), c}
}

func counter(name string, change func(*ids.Definition)) ids.Definition {
	def := ids.DefineCounter(name)
	change(&def)
	return def
}

func gapless(name string) ids.Definition {
	return counter(name, func(d *ids.Definition) { d.Mode = ids.Gapless })
}

type response struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
}

// do sends a request such as "GET /path", with headers as names and values in turn.
func (f front) do(request string, headers ...string) response {
	f.t.Helper()
	return f.send(request, nil, headers...)
}

func (f front) send(request string, body io.Reader, headers ...string) response {
	f.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(f.t.Context(), method, "http://"+f.address+target, body)
	must.Succeed(f.t, err)
	r.URL.Opaque, _, _ = strings.Cut(target, "?") // sends the path as it is written
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	reply, err := http.DefaultClient.Do(r)
	must.Succeed(f.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must.Succeed(f.t, err)
	if got := reply.Header.Get("Cache-Control"); got != "no-store" {
		f.t.Errorf("%s: Cache-Control is %q", request, got)
	}
	return response{f.t, request, reply.StatusCode, reply.Header, string(text)}
}

// is wants status 200 and exactly this body.
func (r response) is(body string) {
	r.t.Helper()
	if r.status != http.StatusOK || r.body != body {
		r.t.Errorf("%s: got %d %q, want 200 %q", r.request, r.status, r.body, body)
	}
}

func (r response) has(status int, part string) {
	r.t.Helper()
	if r.status != status || !strings.Contains(r.body, part) {
		r.t.Errorf("%s: got %d %.300q, want %d with %q", r.request, r.status, r.body, status, part)
	}
}
