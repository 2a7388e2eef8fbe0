package httpapi_test

import (
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
)

func TestLeafAndTinyidGiveFinishedIDsOrARefusal(t *testing.T) {
	offset := time.Until(time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC))
	f := start(t, node.Config{Now: func() time.Time { return time.Now().Add(offset) }}, ids.DefineCounter("plain"),
		counter("daily", func(d *ids.Definition) { d.Reset = ids.Daily }).WithDefaults(),
		counter("scoped", func(d *ids.Definition) { d.Scoped = true }).WithDefaults(),
		counter("text", func(d *ids.Definition) { d.TextFormat = "INV-{n}" }),
		counter("digits", func(d *ids.Definition) { d.Reset, d.TextFormat, d.Max = ids.Daily, "{yyyy}{mm}{dd}{n:4}", 9999 }).WithDefaults(),
		counter("shards", func(d *ids.Definition) { d.Shards = 16 }))
	for name, cause := range map[string]string{"daily": "its numbers repeat", "scoped": "must name its scope", "text": "not integers"} {
		f.do("GET /api/segment/get/"+name).has(500, cause)
		f.do("GET /tinyid/id/nextId?bizType="+name).has(200, cause)
		f.do("GET /tinyid/id/nextSegmentId?bizType="+name).has(200, cause)
	}
	for _, name := range []string{"digits", "shards"} {
		f.do("GET /tinyid/id/nextSegmentId?bizType="+name).has(200, "cannot apply to a segment")
	}
	f.do("GET /api/segment/get/digits?date=2027-02-28").has(500, "takes no parameter date")
	f.do("GET /tinyid/id/nextId?bizType=shards&shard_key=5").has(200, "takes no parameter shard_key")
	f.do("GET /api/segment/get/plain?date=any").is("1")
	f.do("GET /api/segment/get/digits").is("202703010001")
	f.do("GET /tinyid/id/nextIdSimple?bizType=digits&batchSize=2").is("202703010002,202703010003")
	f.do("GET /api/segment/get/shards").is("17")
}
