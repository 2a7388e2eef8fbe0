package httpapi_test

import (
	"net/http"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestDrawGivesRangesAndLists(t *testing.T) {
	f := start(t, node.Config{}, gapless("bills"),
		counter("orders", func(d *ids.Definition) { d.Prefix, d.Width, d.Shards, d.Max = "O-", 6, 8, 1<<30 }),
		counter("codes", func(d *ids.Definition) { d.TextFormat = "7{n:3}" }))

	f.do("POST /v1/sequences/orders/draw?refill=true&count=1&ahead=9").is(`{"mode":"unique","range":{"first":"8","last":"80","count":10,"increment":8},` +
		`"shards":8,"prefix":"O-","width":6,"seen":"10","runway":{"least":1000,"most":1048575}}` + "\n")
	f.do("POST /v1/sequences/orders/draw?count=1&shard_key=3&seen=10").is(`{"mode":"unique","ids":["91"],"texts":["O-000091"],"seen":"11"}` + "\n")
	f.do("POST /v1/sequences/codes/draw?refill=true&ahead=2").
		is(`{"mode":"unique","ids":["7001","7002"],"texts":["7001","7002"],"seen":"2","runway":{"least":0,"most":7}}` + "\n")
	f.do("POST /v1/sequences/bills/draw?refill=true&count=1").is(`{"mode":"gapless"}` + "\n")
	f.do("POST /v1/sequences/bills/draw?count=1&key=+a+").is(`{"mode":"gapless","ids":["1"],"seen":"1"}` + "\n")
	f.do("POST /v1/sequences/bills/draw?count=1&key=a").is(`{"mode":"gapless","ids":["2"],"seen":"2"}` + "\n")
}

func TestABadDrawCostsNoID(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("orders"))
	for query, cause := range map[string]string{
		"":                              "count must be at least 1",
		"count=1&Seen=5":                "no parameter",
		"count=-1":                      "count must be a decimal number",
		"count=100001":                  "above the 100000",
		"count=1&ahead=5":               "only a refill",
		"refill=1":                      "true or false",
		"refill=true&key=a":             "takes no key",
		"refill=true&shard_key=0":       "takes no key, note or shard key",
		"refill=true&date=2027-03-01":   "leave the date out",
		"count=1&key=":                  "key",
		"count=1&key=a":                 "leave the key out",
		"count=1&seen_period=yesterday": "yesterday",

		"refill=true&count=1&ahead=9223372036854775807": "ahead must be",
	} {
		f.do("POST /v1/sequences/orders/draw?"+query).has(http.StatusBadRequest, cause)
	}
	f.do("POST /v1/sequences/orders/draw?count=1", "Idempotency-Key", "a").has(http.StatusBadRequest, "the parameter key")
	f.do("POST /v1/sequences/orders/draw?count=1").has(http.StatusOK, `"ids":["1"]`)
}

func TestADrawIsHeldToItsTokenAndRaisesTheAlarm(t *testing.T) {
	f := start(t, node.Config{AdminToken: "a-long-token-for-the-admin"}, ids.DefineCounter("orders"), ids.DefineCounter("other"), gapless("bills"))
	f.cluster.CreateToken(t, "shop", 1, "orders", "bills") // 60 at once
	token := []string{"Authorization", "Bearer shop"}

	f.do("POST /v1/sequences/other/draw?refill=true", token...).has(http.StatusForbidden, "denied")
	f.do("POST /v1/sequences/bills/draw?refill=true&count=50", token...).is(`{"mode":"gapless"}` + "\n") // and costs nothing
	f.do("POST /v1/sequences/orders/draw?refill=true&count=61", token...).has(http.StatusTooManyRequests, "IDs a second")
	f.do("POST /v1/sequences/orders/draw?refill=true&count=1&ahead=1000", token...).has(http.StatusOK, `"count":30,`)
	f.do("POST /v1/sequences/orders/draw?refill=true&count=1", token...).has(http.StatusOK, `"count":1,`)

	f.do("POST /v1/sequences/orders/draw?count=1&seen=500", token...).has(http.StatusConflict, `"backwards"`)
	must.Eventually(t, "the alarm", must.Hold(func() bool {
		status, err := f.cluster.Admin.Status(t.Context(), new(idraftv1.StatusRequest))
		return err == nil && status.GetAlarm().GetToken() == "shop"
	}))
}
