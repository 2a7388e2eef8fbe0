package httpapi_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
)

const tinyidFailure = `{"data":null,"code":6,"message":"`

func TestTinyid(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("s"), gapless("g"), ids.DefineUUID("u", 4))
	for _, query := range []string{"", "bizType=none", "bizType=g", "bizType=u", "bizType=s&bizType=s", "bizType=s&batchSize=0", "bizType=s&batchSize=x"} {
		f.do("GET /tinyid/id/nextId?"+query).has(200, tinyidFailure)
		f.do("GET /tinyid/id/nextIdSimple?" + query).is("")
	}
	f.do("GET /tinyid/id/nextId?bizType=s&token=any").is(`{"data":[1],"code":200,"message":""}`)
	f.send("POST /tinyid/id/nextIdSimple?bizType=s", strings.NewReader("batchSize=3"), "Content-Type", formType).is("2,3,4")
	multipart := "--b\r\nContent-Disposition: form-data; name=\"bizType\"\r\n\r\ns\r\n--b--\r\n"
	f.send("POST /tinyid/id/nextIdSimple", strings.NewReader(multipart), "Content-Type", "multipart/form-data; boundary=b").is("5")
	f.do("POST /tinyid/id/nextSegmentIdSimple?bizType=s").is("5,205,1005,1,0")
	f.do("GET /tinyid/id/nextSegmentId?bizType=s").is(`{"data":{"currentId":1005,"loadingId":1205,"maxId":2005,"delta":1,"remainder":0},"code":200,"message":""}`)
	if got := strings.Count(f.do("GET /tinyid/id/nextIdSimple?bizType=s&batchSize=200000").body, ",") + 1; got != ids.MaxListed {
		t.Errorf("a batch above the limit has %d IDs", got)
	}
}

func TestSegmentsHoldExactlyTheirRange(t *testing.T) {
	var definitions []ids.Definition
	for _, first := range []int64{0, 1, 2, 7, 1 << 62} {
		for _, increment := range []int64{1, 2, 3, 10} {
			definitions = append(definitions, counter(fmt.Sprint(first, "-", increment), func(d *ids.Definition) {
				d.Start, d.Increment, d.RangeSize, d.Mode = first, increment, 7, ids.Ordered
			}))
		}
	}
	f := start(t, node.Config{}, definitions...)
	for _, def := range definitions {
		var got []int64
		for range 2 {
			var current, loading, highest, delta, remainder int64
			_, err := fmt.Sscanf(f.do("POST /tinyid/id/nextSegmentIdSimple?bizType="+def.Name).body, "%d,%d,%d,%d,%d", &current, &loading, &highest, &delta, &remainder)
			must.Succeed(t, err)
			if loading < current || loading > highest {
				t.Errorf("%s: loadingId %d is outside (%d, %d]", def.Name, loading, current, highest)
			}
			for x := current + 1; x <= highest; x++ {
				if x%delta == remainder {
					got = append(got, x)
				}
			}
		}
		if want := slices.Collect(def.Range(0, 14).All()); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", def.Name, got, want)
		}
	}
}

func TestSegmentsThatTheClientWouldMisread(t *testing.T) {
	f := start(t, node.Config{}, gapless("gapless"), ids.DefineScrambledBits("scrambled", 20),
		counter("top", func(d *ids.Definition) { d.Start = math.MaxInt64 - 999 }),
		counter("wide", func(d *ids.Definition) { d.Increment = math.MaxInt32 + 1 }))
	for _, name := range []string{"gapless", "scrambled", "top", "wide"} {
		f.do("GET /tinyid/id/nextSegmentId?bizType="+name).has(200, tinyidFailure)
		if got := f.do("GET /tinyid/id/nextSegmentIdSimple?bizType=" + name); got.body != "" || got.header.Get("Idraft-Error") == "" {
			t.Errorf("got %+v, want an empty body and a cause", got)
		}
	}
	f.do("GET /tinyid/id/nextIdSimple?bizType=wide").is("1")
}

func TestTheLastSegmentIsShort(t *testing.T) {
	nearlyFull := func(d *ids.Definition) { d.Start, d.Max = 2147483000, math.MaxInt32 }
	f := start(t, node.Config{}, counter("segment", nearlyFull), counter("range", nearlyFull))
	f.do("POST /tinyid/id/nextSegmentIdSimple?bizType=segment").is("2147482999,2147483128,2147483647,1,0")
	f.do("POST /tinyid/id/nextSegmentId?bizType=segment").has(200, "is exhausted")
	f.do("POST /v1/sequences/range/range?count=1000").has(409, "648 are left")
	f.do("POST /v1/sequences/range/range").has(200, `"count":648`)
}
