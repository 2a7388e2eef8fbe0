package gateway_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/redisclient"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func resetsYearly(name string, mode ids.Mode, format string) ids.Definition {
	def := ids.DefineCounter(name)
	def.Mode, def.Reset, def.TextFormat, def.Max = mode, ids.Yearly, format, 999_999_999
	return def.WithDefaults()
}

func TestAnAgentServesDatedKeys(t *testing.T) {
	t.Parallel()
	c := startCluster(t, resetsYearly("unique", ids.Unique, ""), resetsYearly("ordered", ids.Ordered, ""), resetsYearly("text", ids.Unique, "T{yyyy}-{n}"))
	c.CreateToken(t, "other", 0, "other")
	a := c.startAgent(adminToken)
	now := time.Now().UTC()
	for _, name := range []string{"unique", "ordered", "text"} {
		this, last, closed := name+now.Format(":2006"), name+now.AddDate(-1, 0, 0).Format(":2006"), name+":1999"
		send := a.dialRedis()
		send("$-1", "GET", this)
		send(":1\r", "INCR", this)
		send(":1\r", "EXPIRE", this, "60")
		send(":11\r", "INCRBY", this, "10")
		send(":1\r", "SETNX", last, "100")
		send(":101\r", "INCR", last)
		send(":1\r", "EXISTS", this)
		send("+OK", "SET", this, "5000000")
		send(":5000001\r", "INCR", this)
		send(":102\r", "INCR", last)
		send("-REFUSED", "INCR", name)
		send("-REFUSED key", "INCR", name+":20270301")
		send("-REFUSED period 1999", "INCR", closed)
		send("+OK", "AUTH", "other")
		send("-NOPERM", "INCR", this)

		// A closed date fails no other INCR of its batch.
		conn := a.connectRedis()
		_, err := conn.Write(slices.Concat(redisclient.Command("INCR", closed), redisclient.Command("INCR", last), redisclient.Command("QUIT")))
		must.Succeed(t, err)
		replies, err := io.ReadAll(conn)
		if err != nil || !strings.HasSuffix(string(replies), ":103\r\n+OK\r\n") {
			t.Errorf("%s: got %q, %v", name, replies, err)
		}
	}
}

func TestAnAgentFinishesTheIDsOfFrontsThatKnowNoSeries(t *testing.T) {
	t.Parallel()
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered} {
		sharded := ids.DefineCounter("sharded")
		sharded.Mode, sharded.Shards = mode, 16
		a := startCluster(t, resetsYearly("digits", mode, "{yyyy}{n:9}"), resetsYearly("bare", mode, ""), sharded).startAgent(adminToken)
		send := a.dialRedis()
		send(":1\r", "EXISTS", "digits")
		send(time.Now().UTC().Format(":2006")+"000000001\r", "INCR", "digits")
		send(":1", "INCR", "sharded")
		for path, want := range map[string]int{"digits": http.StatusOK, "sharded": http.StatusOK, "bare": http.StatusInternalServerError} {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+a.HTTPAddress()+"/api/segment/get/"+path, nil)
			must.Succeed(t, err)
			reply, err := a.http.Do(req)
			must.Succeed(t, err)
			body, err := io.ReadAll(reply.Body)
			must.Succeed(t, err)
			must.Succeed(t, reply.Body.Close())
			if reply.StatusCode != want || len(body) < 2 {
				t.Errorf("%v %s: got %d %q", mode, path, reply.StatusCode, body)
			}
		}
	}
}

func TestAnAgentsFrontsSeeAnUnusedSequenceDefinedAnew(t *testing.T) {
	t.Parallel()
	c := startCluster(t, resetsYearly("order", ids.Unique, "{yyyy}{n:9}"))
	key := time.Now().UTC().Format("order:2006")
	send := c.startAgent(adminToken).dialRedis()
	send("$-1", "GET", key)
	_, err := c.Admin.DeleteSequence(t.Context(), &idraftv1.DeleteSequenceRequest{Name: "order"})
	must.Succeed(t, err)
	_, err = c.Admin.CreateSequence(t.Context(), &idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(resetsYearly("order", ids.Unique, ""))})
	must.Succeed(t, err)
	send("-REFUSED", "INCR", "order")
	send(":1\r", "INCR", key)
}
