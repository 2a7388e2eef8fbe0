package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/auth"
)

func TestRolesThroughAnAgent(t *testing.T) {
	t.Parallel()
	c := startCluster(t, ids.DefineCounter("shop.orders"))
	c.CreateToken(t, "agent", 0, "*")
	c.CreateTokenWithRole(t, "board", auth.Read, "shop.*")
	c.CreateTokenWithRole(t, "ci", auth.Manage, "shop.*")
	a := c.startAgent("agent")

	a.want(http.StatusOK, "ci", "shop.orders/next")
	a.want(http.StatusForbidden, "board", "shop.orders/next") // although the runway is now full

	redis := a.dialRedis()
	redis("+OK", "AUTH", "ci")
	redis("+OK", "SET", "shop.new", "10")
	redis("+OK", "SET", "shop.new", "20")
	redis(":21", "INCR", "shop.new")
	redis("-NOPERM", "SET", "theirs", "10")
	redis("+OK", "AUTH", "board")
	redis("-NOPERM", "INCR", "shop.orders")
	redis("-NOPERM", "SET", "shop.new", "30")
	redis("$2", "GET", "shop.new")
}

func TestSequencesAreManagedThroughAnAgent(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.CreateToken(t, "agent", 0, "*")
	c.CreateTokenWithRole(t, "ci", auth.Manage, "*")
	a := c.startAgent("agent")
	send := func(token, method, path, body string, status int, part string) {
		t.Helper()
		req, err := http.NewRequestWithContext(t.Context(), method, "http://"+a.HTTPAddress()+"/v1/"+path, strings.NewReader(body))
		must.Succeed(t, err)
		req.Header.Set("Authorization", "Bearer "+token)
		reply, err := a.http.Do(req)
		must.Succeed(t, err)
		defer reply.Body.Close()
		if text, err := io.ReadAll(reply.Body); reply.StatusCode != status || !strings.Contains(string(text), part) {
			t.Errorf("%s %s: got %d %s, %v; want %d with %s", method, path, reply.StatusCode, text, err, status, part)
		}
	}

	send("", "POST", "sequences", `{"name":"s"}`, http.StatusUnauthorized, "needs a token")
	send("ci", "POST", "sequences", `{"name":"s"}`, http.StatusCreated, `"name":"s"`)
	send("", "POST", "sequences/s/next", "", http.StatusOK, `["1"]`)
	send("ci", "POST", "sequences/s/advance", `{"to":50}`, http.StatusOK, "")
	send("", "POST", "sequences/s/next", "", http.StatusOK, `["50"]`) // the runway held 2
	send("ci", "PATCH", "sequences/s", `{"description":"d"}`, http.StatusOK, `"description":"d"`)
	send("ci", "DELETE", "sequences/s", "", http.StatusOK, `"deleted":"s"`)

	send("ci", "POST", "sequences", `{"name":"codes","scramble_digits":3,"format":"A-{n}-{check}"}`, http.StatusCreated, "")
	send("", "GET", "decode/codes?id=A-572-4", "", http.StatusOK, `"number":"572"`)
	send("", "GET", "decode/codes?id=A-573-4", "", http.StatusBadRequest, "mistyped")
	send("ci", "POST", "sequences", `{"name":"bills","mode":"gapless","format":"B-{n}"}`, http.StatusCreated, "")
	a.want(http.StatusOK, "", "bills/next#k")
	send("", "GET", "lookup/bills?key=k", "", http.StatusOK, `"ids":["B-1"]`)

	a = c.startAgent("ci") // which lends its token for no change
	send("", "DELETE", "sequences/bills", "", http.StatusUnauthorized, "needs a token")
	send("", "PATCH", "sequences/bills", `{"max":5}`, http.StatusUnauthorized, "needs a token")
	send("", "POST", "sequences/bills/advance", `{"to":5}`, http.StatusUnauthorized, "needs a token")
}
