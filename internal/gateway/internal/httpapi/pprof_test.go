package httpapi_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
)

func TestProfilesAreForAdmins(t *testing.T) {
	secured := start(t, node.Config{AdminToken: adminToken, Anonymous: []string{"*"}})
	secured.cluster.CreateToken(t, "app", 0, "*")
	for _, f := range []front{secured, secured.agent(adminToken)} {
		for _, name := range []string{"", "cmdline", "heap", "profile", "symbol", "trace"} {
			request := "GET /debug/pprof/" + name
			f.do(request).has(401, "admin token")
			f.do(request, "Authorization", "Bearer wrong").has(401, "unknown")
			f.do(request, "Authorization", "Bearer app").has(403, "admin")
			f.do(request, "Authorization", "Bearer "+adminToken, "Sec-Fetch-Site", "cross-site").has(403, "another origin")
		}
		f.do("GET /debug/pprof/goroutine?debug=1", "Authorization", "Bearer "+adminToken).has(200, "goroutine profile")
	}
}

// The node is open, so the caller is an admin.
func TestLongProfileOutlivesTheServersTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Simulate(t, 1, node.Config{})
		admin := http.Client{Transport: &http.Transport{DialContext: c.Network.Start("operator").Dial, DisableKeepAlives: true}}
		// The CPU profiler cannot run in virtual time. This profile waits in the same way.
		reply, err := admin.Get("http://" + c.Nodes[0].HTTPAddress() + "/debug/pprof/mutex?seconds=45")
		must.Succeed(t, err)
		defer reply.Body.Close()
		if body, err := io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusOK || len(body) == 0 {
			t.Errorf("got %d %.200q, %v", reply.StatusCode, body, err)
		}
	})
}
