package client_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestShardKeysShareOneRunwayOrLease(t *testing.T) {
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	must.Succeed(t, err)
	snowflake := ids.DefineSnowflake("snowflake", layout)
	snowflake.Shards = 12
	simulate(t, func(t *testing.T, cluster *simulated) {
		buffering, _ := cluster.connect(0)
		keys := []int64{0, 1, 11, 12, 1005, 1 << 40, math.MaxInt64}
		seen := map[string]map[int64]bool{"unique": {}, "ordered": {}, "snowflake": {}}
		draw := func(c *client.Client, name string, rounds int) {
			t.Helper()
			s := c.Sequence(name)
			for i := range rounds {
				key := keys[i%len(keys)]
				one, err := s.NextSharded(t.Context(), key)
				must.Succeed(t, err)
				issued, err := s.Issue(t.Context(), client.Request{Count: 3, ShardKey: &key})
				must.Succeed(t, err)
				keyless, err := s.Next(t.Context())
				must.Succeed(t, err)
				got := slices.Concat([]int64{one}, issued.Numbers, []int64{keyless})
				for j, id := range got {
					if seen[name][id] || j < 4 && id%12 != key%12 || c == buffering && !slices.IsSorted(got) {
						t.Fatalf("%s gave %v for key %d", name, got, key)
					}
					seen[name][id] = true
				}
			}
			for _, key := range []int64{-1, math.MinInt64} {
				wantRefusal(t, errorOf(s.NextSharded(t.Context(), key)), ids.ErrInvalid, "negative")
			}
			wantRefusal(t, errorOf(s.Range(t.Context(), 1)), ids.ErrInvalid, "range")
		}
		for name := range seen {
			draw(buffering, name, 1)
			draw(cluster.Client, name, len(keys))
			draw(buffering, name, len(keys))
		}
		wantRefusal(t, errorOf(buffering.Sequence("plain").NextSharded(t.Context(), 1)), ids.ErrInvalid, "has no shards")
		wantID(t, buffering.Sequence("plain"), 1)
		wantRefusal(t, errorOf(buffering.Sequence("plain").NextSharded(t.Context(), 1)), ids.ErrInvalid, "has no shards")

		// No key needs the cluster, not even one of a shard that has not been used.
		defer cluster.Network.Isolate("client")()
		keys = []int64{2, 3, 5, 6, 8, 10}
		draw(buffering, "unique", 150)
		draw(buffering, "snowflake", 2000)
	}, snowflake, ids.DefineCounter("plain"),
		define("unique", func(d *ids.Definition) { d.Shards = 12 }),
		define("ordered", func(d *ids.Definition) { d.Shards, d.Mode = 12, ids.Ordered }))
}

func TestShardedCounterEndsAtTheHighestID(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		s := c.Sequence("top")
		for _, want := range []int64{math.MaxInt64 - 16, math.MaxInt64} {
			if id, err := s.NextSharded(t.Context(), math.MaxInt64); id != want {
				t.Fatalf("got %d, %v, want %d", id, err, want)
			}
		}
		wantRefusal(t, errorOf(s.NextSharded(t.Context(), 0)), ids.ErrExhausted, "")
	}, define("top", func(d *ids.Definition) { d.Shards, d.Start = 16, math.MaxInt64-40 }))
}

func TestNumericFormatIsExhaustedAtItsWidthUntilMidnight(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		s := c.Sequence("narrow")
		wantText(t, s, "2029123101")
		wantRefusal(t, errorOf(s.NextN(t.Context(), 99)), ids.ErrExhausted, "period 2029-12-31")
		for n := int64(2); n <= 99; n++ {
			wantID(t, s, 20291231_00+n)
		}
		wantRefusal(t, errorOf(s.Next(t.Context())), ids.ErrExhausted, "period 2029-12-31")
		cluster.sleepUntil(0)
		issued, err := s.Issue(t.Context(), client.Request{Count: 2})
		if err != nil || !slices.Equal(issued.Numbers, []int64{20300101_01, 20300101_02}) || issued.Texts[1] != "2030010102" {
			t.Errorf("got %+v, %v", issued, err)
		}
	}, define("narrow", func(d *ids.Definition) { d.Reset, d.TextFormat = ids.Daily, "{yyyy}{mm}{dd}{n:2}" }))
}

func TestRefusedCallsCostNoID(t *testing.T) {
	simulate(t, func(t *testing.T, cluster *simulated) {
		c, _ := cluster.connect(0)
		s, ctx := c.Sequence("text"), t.Context()
		for _, want := range []string{"T-001", "T-002"} { // without a runway, and with one
			wantRefusal(t, errorOf(s.Next(ctx)), ids.ErrInvalid, "use NextText")
			wantRefusal(t, errorOf(s.NextN(ctx, 2)), ids.ErrInvalid, "use NextText")
			wantRefusal(t, errorOf(s.Range(ctx, 2)), ids.ErrInvalid, "form no range")
			for text, req := range map[string]client.Request{
				"request key": {Key: "k"}, "no ledger": {Note: "n"}, "no shards": {ShardKey: new(int64(1))}, "count": {Count: -1},
			} {
				wantRefusal(t, errorOf(s.Issue(ctx, req)), ids.ErrInvalid, text)
			}
			if issued, err := s.Issue(ctx, client.Request{}); err != nil || issued.Texts[0] != want || issued.Numbers != nil {
				t.Fatalf("got %+v, %v, want only the text %s", issued, err, want)
			}
		}
	}, define("text", func(d *ids.Definition) { d.TextFormat = "T-{n:3}" }))
}

func TestScrambledCodesAreTheSameFromARunwayAndANode(t *testing.T) {
	codes := ids.DefineScrambledBits("codes", 40)
	codes.TextFormat = "{n:base32:8}{check}"
	simulate(t, func(t *testing.T, cluster *simulated) {
		service := idraftv1.NewIDServiceClient(cluster.Client.Conn())
		described, err := service.Describe(t.Context(), &idraftv1.DescribeRequest{Sequence: "codes"})
		must.Succeed(t, err)
		scrambler, err := ids.NewScrambler(codes, described.GetScrambleKey())
		must.Succeed(t, err)
		code := func(i int64) string { return codes.Formatter().Text(ids.Series{}, scrambler.Scramble(codes.Start+i)) }
		listed, err := service.Next(t.Context(), &idraftv1.NextRequest{Sequence: "codes"})
		if err != nil || listed.GetTexts()[0] != code(0) {
			t.Fatalf("the node gave %v, %v, want %s", listed, err, code(0))
		}
		c, _ := cluster.connect(0)
		wantText(t, c.Sequence("codes"), code(1))
		wantText(t, c.Sequence("codes"), code(2))
	}, codes)
}
