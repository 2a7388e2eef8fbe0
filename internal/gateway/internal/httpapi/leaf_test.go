package httpapi_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
)

func decoded(millis int64) string {
	return "(" + time.UnixMilli(millis).Format("2006-01-02 15:04:05.000") + `)","workerId":"347","sequenceId":"0"}`
}

func TestLeaf(t *testing.T) {
	f := start(t, node.Config{}, gapless("g"), ids.DefineUUID("u", 4), counter("s", func(d *ids.Definition) { d.Prefix = "N-" }))
	f.do("GET /api/segment/get/s").is("1")
	f.do("PUT /api/segment/get/s").is("2")
	f.do("GET /api/segment/get/none").has(500, "none")
	f.do("GET /api/segment/get/g").has(500, "gapless")
	f.do("GET /api/segment/get/u").has(500, "UUID")
	f.do("GET /api/snowflake/get/s").has(500, "--leaf-snowflake")

	want := `{"timestamp":"1539202764211` + decoded(1539202764211)
	f.do("GET /decodeSnowflakeId?snowflakeId=1050118621198921728").is(want)
	f.send("POST /decodeSnowflakeId", strings.NewReader("snowflakeId=1050118621198921728"), "Content-Type", formType).is(want)
	f.do("GET /decodeSnowflakeId/?snowflakeId=1050118621198921728").is(want)
	for _, bad := range []string{"", "x", "-1", "9223372036854775808", "1&snowflakeId=2"} {
		f.do("GET /decodeSnowflakeId?snowflakeId="+bad).has(200, `{"errorMsg":"snowflakeId must be`)
	}
	f.do("GET /decodeSnowflakeId").has(500, "missing")
}

func TestTrailingSlash(t *testing.T) {
	f := start(t, node.Config{AdminToken: adminToken, Anonymous: []string{"exact", "s*"}},
		ids.DefineCounter("exact"), ids.DefineCounter("s"), ids.DefineCounter("same"), counter("same/", func(d *ids.Definition) { d.Start = 501 }))
	f.do("GET /api/segment/get/s/").is("1")
	f.do("GET /api/segment/get/s/").is("2")
	f.do("GET /api/segment/get/s%2F").has(500, `"s/"`)
	f.do("GET /tinyid/id/nextIdSimple/?bizType=s").is("3")
	f.do("GET /api/segment/get/exact/").is("1")
	f.do("GET /api/segment/get/same/").is("501")
	f.do("GET /api/segment/get/same").is("1")
	f.do("GET /api/segment/get/some/").has(500, `"some"`)
	f.do("GET /api/segment/get/").has(500, "empty")
}

func TestLeafSnowflake(t *testing.T) {
	layout, err := ids.NewLayout("discord", 0, time.Time{})
	must.Succeed(t, err)
	f := start(t, node.Config{LeafSnowflake: "flakes"}, ids.DefineSnowflake("flakes", layout))
	a, b := f.do("GET /api/snowflake/get/a").body, f.do("POST /api/snowflake/get/b/").body
	if id := regexp.MustCompile(`^\d{19}$`); !id.MatchString(a) || !id.MatchString(b) || a >= b {
		t.Errorf("got %q, then %q", a, b)
	}
	f.do("GET /decodeSnowflakeId?snowflakeId=1050118621198921728").is(`{"timestamp":"1670438189554` + decoded(1670438189554))
}
