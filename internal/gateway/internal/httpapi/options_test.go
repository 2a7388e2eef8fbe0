package httpapi_test

import (
	"encoding/json"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/view"
)

// inMarch is a node whose clock starts at noon on 2027-03-01.
func inMarch() node.Config {
	offset := time.Until(time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC))
	return node.Config{Now: func() time.Time { return time.Now().Add(offset) }}
}

func daily(d *ids.Definition) {
	d.Mode, d.Reset, d.Zone, d.KeepPeriods = ids.Ordered, ids.Daily, ids.DefaultZone, ids.DefaultKeepPeriods
}

func scopedBills(d *ids.Definition) {
	daily(d)
	d.Mode, d.Scoped, d.MaxSeries, d.TextFormat = ids.Gapless, true, 2, "{scope}/{yy}{mm}{dd}/{n:3}"
	d.Ledger, d.MaxLedgerRows = true, ids.DefaultMaxLedgerRows
}

func TestSeries(t *testing.T) {
	f := start(t, inMarch(), counter("day", daily), counter("bills", scopedBills))
	f.do("POST /v1/sequences/day/next").is(`{"ids":["1"],"period":"2027-03-01"}` + "\n")
	f.do("POST /v1/sequences/day/next?date=2027-02-28").is(`{"ids":["1"],"period":"2027-02-28"}` + "\n")
	f.do("POST /v1/sequences/day/range?date=2027-03-01&count=5").is(`{"first":"2","last":"6","count":5,"increment":1,"period":"2027-03-01"}` + "\n")
	f.do("POST /v1/sequences/day/range").has(400, "give the parameter date")

	f.do("POST /v1/sequences/bills/next?scope=a%26b&note=first", "Idempotency-Key", "k", "Accept", "text/plain").is("a&b/270301/001\n")
	f.do("POST /v1/sequences/bills/next?scope=a%26b&date=2027-03-02", "Idempotency-Key", "k").has(200, `/270301/001"],"period":"2027-03-01"`)
	f.do("POST /v1/sequences/bills/next?scope=z", "Idempotency-Key", "k").has(200, `["z/270301/001"]`)
	f.do("POST /v1/sequences/bills/next", "Idempotency-Key", "k").has(400, "must name its scope")
	f.do("POST /v1/sequences/bills/range?scope=z", "Idempotency-Key", "k").has(400, "use the route next")

	f.do("GET /v1/sequences/day?date=2027-02-28").has(200, `"series":[{"period":"2027-02-28",`)
	f.do("GET /v1/sequences/bills?scope=z").has(200, `"series":[{"scope":"z","period":"2027-03-01","mark":"1","last_reserved":"1"}],"ledger":true`)
	f.do("GET /v1/sequences/bills?scope=nobody").has(200, `"series":[]`)
	var first struct {
		Series []view.Series
		Token  string `json:"next_page_token"`
	}
	must.Succeed(t, json.Unmarshal([]byte(f.do("GET /v1/sequences/bills?page_size=1").body), &first))
	if len(first.Series) != 1 || first.Series[0].Scope != "a&b" {
		t.Errorf("the first page is %+v", first)
	}
	f.do("GET /v1/sequences/bills?page_token="+url.QueryEscape(first.Token)).has(200, `"series":[{"scope":"z"`)
}

func TestAYearOrAMonthNamesItsPeriod(t *testing.T) {
	resets := func(r ids.Reset) func(*ids.Definition) { return func(d *ids.Definition) { daily(d); d.Reset = r } }
	f := start(t, inMarch(), counter("day", daily), counter("month", resets(ids.Monthly)), counter("year", resets(ids.Yearly)))
	f.do("POST /v1/sequences/year/next?date=2025").is(`{"ids":["1"],"period":"2025-01-01"}` + "\n")
	f.do("POST /v1/sequences/month/range?date=2027-02").has(200, `"period":"2027-02-01"`)
	f.do("GET /v1/sequences/year?date=2025").has(200, `"series":[{"period":"2025-01-01",`)
	for _, request := range []string{"POST /v1/sequences/day/next?date=2027-03", "POST /v1/sequences/month/range?date=2027", "GET /v1/sequences/day?date=2027"} {
		f.do(request).has(400, "is no period of a sequence that resets")
	}
}

func TestShardKeys(t *testing.T) {
	f := start(t, node.Config{}, counter("s", func(d *ids.Definition) { d.Shards = 16 }))
	f.do("POST /v1/sequences/s/next?shard_key=1005&count=2").is(`{"ids":["29","45"]}` + "\n")
	f.do("POST /v1/sequences/s/next?shard_key=0").has(200, `["48"]`)
	f.do("POST /v1/sequences/s/next?shard_key=9223372036854775807").has(200, `["79"]`)
	for _, key := range []string{"-1", "%2B1", "1.0", "x", "9223372036854775808"} {
		f.do("POST /v1/sequences/s/next?shard_key="+key).has(400, "shard_key must be a decimal number")
	}
	f.do("POST /v1/sequences/s/range").has(400, "use the route next")
}

func TestNoOptionIsIgnored(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("s"), ids.DefineUUID("u", 7))
	for query, cause := range map[string]string{
		"scope=a":         "leave the scope out",
		"date=2027-03-01": "leave the date out",
		"note=a":          "leave the note out",
		"shard_key=0":     "leave",
		"scope=":          "scope is empty",
		"scope=a&scope=b": "more than once",
		"note=%ff":        "UTF-8",
		"date=2027-02-30": "is no date",
		"date=2027":       "leave the date out",
		"period=2027":     "write date",
		"Scope=a":         "write scope",
		"shard-key=1":     "shard_key",
		"shardKey=1":      "shard_key",
	} {
		for _, route := range []string{"s/next", "s/range", "u/next"} {
			f.do("POST /v1/sequences/"+route+"?"+query).has(400, cause)
		}
	}
	f.do("GET /v1/sequences/s?scope=a").has(400, "has no series")
	f.do("GET /v1/sequences?scope=a").has(400, "takes no parameter scope")
	f.do("POST /v1/sequences/s/next").has(200, `["1"]`)
}

func TestOpenAPIDescribesEveryField(t *testing.T) {
	var description struct {
		Components struct {
			Schemas map[string]struct{ Properties map[string]any }
		}
	}
	must.Succeed(t, json.Unmarshal([]byte(start(t, node.Config{}).do("GET /v1/openapi.json").body), &description))
	for _, form := range []any{view.IDs{}, view.Range{}, view.Sequence{}, view.Series{}, view.Snowflake{}, view.Lease{}} {
		form := reflect.TypeOf(form)
		for field := range form.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if description.Components.Schemas[form.Name()].Properties[name] == nil {
				t.Errorf("the schema %s lacks %s", form.Name(), name)
			}
		}
	}
}
