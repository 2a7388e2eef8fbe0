package httpapi_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/rpc/auth"
)

const create = "POST /v1/sequences"

func (f front) json(request, body string, headers ...string) response {
	f.t.Helper()
	r := f.send(request, strings.NewReader(body), headers...)
	r.request += " " + body
	return r
}

func TestASequenceFromCreationToDeletion(t *testing.T) {
	f := start(t, node.Config{})
	const path = " /v1/sequences/shop/orders"
	f.json(create, "\uFEFF"+`{"name": "shop/orders", "start": 9007199254740993, "max": "9223372036854775806"}`+"\r\n").
		has(201, `"start":"9007199254740993","increment":1,"max":"9223372036854775806"`)
	f.do("POST"+path+"/next").has(200, `["9007199254740993"]`)
	f.json("PATCH"+path, `{"description": "Orders", "kind": "counter", "mode": "unique"}`).has(200, `"description":"Orders"`)
	f.json("PATCH"+path, `{"range_size": 5}`).has(200, `"max":"9223372036854775806","range_size":5`)
	f.json("POST"+path+"/advance", `{"to": 9007199254750001}`).has(200, `"name":"shop/orders"`)
	f.do("POST"+path+"/next").has(200, `["9007199254750001"]`)
	f.do("POST"+path+"/advance?to=9007199254760001").has(200, "")
	f.json("POST"+path+"/advance", `{"to": "5"}`).has(200, "")
	f.do("POST"+path+"/next").has(200, `["9007199254760001"]`)
	f.do("DELETE" + path).is(`{"deleted":"shop/orders","name_freed":false}` + "\n")
	for _, method := range []string{"GET", "DELETE"} {
		f.do(method+path).has(404, "was deleted")
	}
	f.json("PATCH"+path, `{"range_size": 5}`).has(404, "was deleted")
}

func TestEveryShownSettingCanBeGiven(t *testing.T) {
	f := start(t, node.Config{})
	for _, body := range []string{
		`{"name":"a","kind":"counter","mode":"ordered","start":"5","increment":2,"max":"99","range_size":3,"max_range":4,"description":"d","prefix":"007","width":6}`,
		`{"name":"b","mode":"gapless","key_retention":"1h0m0s","format":"{scope}-{yyyy}-{n}","reset":"yearly","zone":"Asia/Shanghai",
		  "keep_periods":2,"scoped":true,"max_series":7,"ledger":true,"max_ledger_rows":8}`,
		`{"name":"c","kind":"scrambled","scramble_bits":20}`,
		`{"name":"d","scramble_digits":6}`,
		`{"name":"e","kind":"uuid","uuid_version":7}`,
		`{"name":"f","shards":4,"snowflake":{"layout":"time:41,worker:10,sequence:12","tick":"2ms","epoch":"2020-01-01T00:00:00.000Z",
		  "first_worker":3,"last_worker":9,"horizon":"1m0s","clock_policy":"wait","max_wait":"7ms"}}`,
	} {
		created := f.json(create, body)
		created.has(201, "")
		wantFields(t, body, created.body)
	}
	const change = `{"snowflake":{"first_worker":0,"last_worker":1,"horizon":"2m0s"}}`
	wantFields(t, change, f.json("PATCH /v1/sequences/f", change).body)
	f.json("PATCH /v1/sequences/f", `{"description":"d","snowflake":{"tick":"1ms"}}`).has(409, "never change")
	f.json("PATCH /v1/sequences/a", change).has(409, "never change")
	f.json(create, `{"name":"g","prefix":"{yyyy}"}`).has(201, `"warnings":["the prefix`)
}

// wantFields checks that the JSON object got has each field of want, at any depth.
func wantFields(t *testing.T, want, got string) {
	t.Helper()
	var wanted, found map[string]json.RawMessage
	must.Succeed(t, json.Unmarshal([]byte(want), &wanted))
	must.Succeed(t, json.Unmarshal([]byte(got), &found))
	for name, value := range wanted {
		if value[0] == '{' {
			wantFields(t, string(value), string(found[name]))
		} else if string(found[name]) != string(value) {
			t.Errorf("%s is not %s in %s", name, value, got)
		}
	}
}

func TestABadDefinitionCreatesNothing(t *testing.T) {
	f := start(t, node.Config{})
	for fields, cause := range map[string]string{
		`"maxx":5`:                  `no field \"maxx\"`,
		`"Max":5`:                   `no field \"Max\"`,
		`"range-size":5`:            `no field \"range-size\"`,
		`"horizon":"1m"`:            `no field \"horizon\"`,
		`"mark":"5"`:                "cannot be set",
		`"max":5,"m\u0061x":6`:      "more than once",
		`"max":9223372036854775808`: "at most",
		`"max":1e3`:                 "whole number",
		`"max":null`:                "whole number",
		`"start":-1`:                "at least 0",
		`"start":9,"max":5`:         "max",
		`"prefix":"\ud83d-"`:        "no character",
		`"prefix":7`:                "must be a string",
		`"description":null`:        "must be a string",
		`"mode":"fast"`:             "gapless",
		`"kind":"uuid"`:             "uuid_version",
		`"uuid_version":5`:          "4 or 7",
		`"snowflake":"twitter"`:     "JSON object",
		`"snowflake":{}`:            "needs a layout",
		"\"prefix\":\"\xff\"":       "UTF-8",
		`"max":5} {"max":6`:         "JSON object",

		`"uuid_version":4,"scramble_bits":9`:                  "exclude each other",
		`"snowflake":{"layout":"twitter","layout":"discord"}`: "more than once",
		`"snowflake":{"layout":"twitter","workers":"0-3"}`:    `no field \"workers\"`,
		`"snowflake":{"layout":"twitter","first_worker":3}`:   "together",
	} {
		f.json(create, `{"name":"s",`+fields+`}`).has(400, cause)
	}
	for body, cause := range map[string]string{"": "JSON object", "[]": "JSON object", "name=s": "JSON object", "{}": "name"} {
		f.json(create, body).has(400, cause)
	}
	f.json(create+"?mode=gapless", `{"name":"s"}`).has(400, "no parameter")
	f.do("GET /v1/sequences").is(`{"sequences":[]}` + "\n")
}

func TestABadChangeChangesNothing(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("s"))
	before := f.do("GET /v1/sequences/s").body
	for body, cause := range map[string]string{`{}`: "nothing to change", `{"name":"t","max":5}`: "renamed", `{"uuid_version":7,"scramble_bits":40}`: "exclude each other"} {
		f.json("PATCH /v1/sequences/s", body).has(400, cause)
	}
	for _, field := range []string{`"start":2`, `"kind":"uuid"`, `"uuid_version":4`, `"prefix":"A"`, `"scoped":true`} {
		f.json("PATCH /v1/sequences/s", `{"max":5,`+field+`}`).has(409, "never change")
	}
	for body, cause := range map[string]string{
		``: "needs the lowest ID", `{"to":-1}`: "from 0 up", `{"to":1.5}`: "decimal", `{"to":"0042"}`: "leading zeros",
		`{"to":5,"by":1}`: "no parameter", `{"to":5,"scope":null}`: "must be a string", `{"to":5,"scope":"eu"}`: "not scoped",
	} {
		f.json("POST /v1/sequences/s/advance", body).has(400, cause)
	}
	f.json("POST /v1/sequences/s/advance?to=5", `{"to":6}`).has(400, "more than once")
	f.do("DELETE /v1/sequences/s?scope=eu").has(400, "no parameter")
	f.json("DELETE /v1/sequences/s", `{"scope":"eu"}`).has(400, "no body")

	page := []string{"Sec-Fetch-Site", "cross-site"}
	f.json(create, `{"name":"t"}`, page...).has(403, "another origin")
	f.json("PATCH /v1/sequences/s", `{"max":5}`, page...).has(403, "another origin")
	for _, request := range []string{"POST /v1/sequences/s/advance?to=5", "DELETE /v1/sequences/s", "GET /v1/lookup/s?key=k", "GET /v1/decode/s?id=1"} {
		f.do(request, page...).has(403, "another origin")
	}
	f.do("GET /v1/sequences/s").is(before)
}

func TestCreationAndDeletionCanBeRetried(t *testing.T) {
	f := start(t, node.Config{})
	const body = `{"name":"s"}`
	key := []string{"Idempotency-Key", "k"}
	for range 2 {
		f.json(create, body, key...).has(201, `"name":"s"`)
	}
	f.json(create, body).has(409, `"reason":"exists"`)
	f.json(create, `{"name":"s","start":7}`, key...).has(409, `"reason":"exists"`)
	f.json(create+"?if_missing=true", `{"name":"s","max":9}`).has(200, `"warnings"`)
	f.json(create+"?if_missing=true", `{"name":"s","start":7}`).has(409, "never change")
	for range 2 {
		f.do("DELETE /v1/sequences/s", key...).has(200, `"deleted":"s"`)
	}
}

func TestNoRouteHidesASequence(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("a"))
	for _, name := range []string{"a/advance", "a/decode", "a/lookup", "a/next"} {
		f.json(create, `{"name":"`+name+`"}`).has(201, "")
		f.do("GET /v1/sequences/"+name).has(200, `"name":"`+name+`"`)
		f.json("PATCH /v1/sequences/"+name, `{"max":9}`).has(200, `"name":"`+name+`"`)
		f.do("POST /v1/sequences/"+name+"/advance?to=3").has(200, `"name":"`+name+`"`)
		f.do("DELETE /v1/sequences/"+name).has(200, `"deleted":"`+name+`"`)
	}
	f.do("POST /v1/sequences/a/next").has(200, `["1"]`)
}

func TestEachRoleOverHTTP(t *testing.T) {
	f := start(t, node.Config{AdminToken: "the-admin-token-of-this-test"})
	f.cluster.CreateToken(t, "app", 0, "shop.*")
	f.cluster.CreateTokenWithRole(t, "board", auth.Read, "shop.*")
	f.cluster.CreateTokenWithRole(t, "ci", auth.Manage, "shop.*")
	as := func(token string) []string { return []string{"Authorization", "Bearer " + token} }

	f.json(create, `{"name":"theirs"}`, as("ci")...).has(403, "may not manage")
	f.json(create, `{"name":"shop.plain"}`, as("ci")...).has(201, "")
	f.json(create, `{"name":"shop.bills","mode":"gapless","scoped":true,"reset":"yearly","format":"{scope}-{yyyy}-{n:3}"}`, as("ci")...).has(201, "")
	f.json("POST /v1/sequences/shop.bills/advance", `{"to":7,"scope":"eu"}`, as("ci")...).has(200, `"series":[{"scope":"eu"`)
	taken := f.do("POST /v1/sequences/shop.bills/next?scope=eu&count=2", append(as("app"), "Idempotency-Key", "k")...)
	taken.has(200, `-007","eu-`)
	var got struct{ IDs []string }
	must.Succeed(t, json.Unmarshal([]byte(taken.body), &got))

	for _, token := range []string{"app", "board"} {
		f.do("GET /v1/lookup/shop.bills?key=k&scope=eu", as(token)...).has(200, `"ids":["`+strings.Join(got.IDs, `","`)+`"],"first":"`+got.IDs[0])
		f.do("GET /v1/lookup/shop.bills?key=k&scope=us", as(token)...).has(404, "not_found")
		f.do("GET /v1/lookup/shop.bills?key=k", as(token)...).has(400, "scope")
		f.do("GET /v1/decode/shop.bills?id="+got.IDs[1], as(token)...).has(200, `"scope":"eu","number":"8"`)
		f.do("GET /v1/decode/shop.bills?id=nonsense", as(token)...).has(400, "nonsense")
		f.do("GET /v1/decode/theirs?id=1", as(token)...).has(403, "denied")
		f.json(create, `{"name":"shop.new"}`, as(token)...).has(403, "manage or admin")
		f.json("PATCH /v1/sequences/shop.plain", `{"max":5}`, as(token)...).has(403, "manage or admin")
		f.do("POST /v1/sequences/shop.plain/advance?to=5", as(token)...).has(403, "manage or admin")
		f.do("DELETE /v1/sequences/shop.plain", as(token)...).has(403, "manage or admin")
	}
	f.do("GET /v1/decode/shop.plain?id=5", as("board")...).is(`{"id":"5","position":"4"}` + "\n")
	f.do("GET /v1/decode/shop.plain?id=5", as("app")...).has(403, "read, manage or admin")
	f.do("GET /", as("board")...).has(200, "shop.bills")
}

func TestLookupAndDecodeWithoutAFormat(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineUUID("u", 7),
		counter("g", func(d *ids.Definition) { d.Mode, d.Prefix, d.Width = ids.Gapless, "G", 3 }))
	f.do("POST /v1/sequences/g/next", "Idempotency-Key", "one").has(200, "")
	f.do("POST /v1/sequences/g/range?count=1001", "Idempotency-Key", "many").has(200, "")
	f.do("GET /v1/lookup/g?key=one").is(`{"ids":["G001"],"first":"G001","last":"G001","count":1,"increment":1}` + "\n")
	f.do("GET /v1/lookup/g?key=many").is(`{"first":"G002","last":"G1002","count":1001,"increment":1}` + "\n")
	f.do("GET /v1/lookup/g").has(400, "key")
	f.do("GET /v1/lookup/none?key=k").has(404, "does not exist")

	f.json(create, `{"name":"events","snowflake":{"layout":"twitter"}}`).has(201, "")
	f.do("GET /v1/decode/events?id=1050118621198921728").has(200, `"time":"2018-10-10T20:19:24.211Z","worker":347`)
	f.do("GET /v1/decode/u?id=00000000-03e8-7000-8000-000000000000").has(200, `"time":"1970-01-01T00:00:01.000Z"`)
	f.do("GET /v1/decode/u?id=5").has(400, "no UUID")
	f.do("GET /v1/decode/g").has(400, "needs an id")
}
