package ids

import (
	"math"
	"testing"
)

func TestShardedCounterStaysWithinItsBounds(t *testing.T) {
	for _, base := range []int64{0, math.MaxInt64 - 40} {
		for shards := int64(2); shards <= 9; shards++ {
			for bounds := range int64(41 * 41) {
				d := DefineCounter("s")
				d.Shards, d.Start, d.Max = shards, base+bounds/41, base+bounds%41
				var blocks []int64 // by brute force
				for i := range d.Max - d.Start - shards + 2 {
					if (d.Start+i)%shards == 0 {
						blocks = append(blocks, d.Start+i)
					}
				}
				if err := d.Validate(); (err == nil) != (len(blocks) > 0) || err == nil && d.Capacity() != Position(len(blocks)) {
					t.Fatalf("%d shards from %d to %d: capacity %d, want %d: %v", shards, d.Start, d.Max, d.Capacity(), len(blocks), err)
				}
				for i, value := range blocks {
					p := Position(i)
					if d.Value(p) != value || d.Range(0, d.Capacity()).At(int64(i)) != value || d.LastID(p) != value+shards-1 ||
						d.PositionFrom(value) != p || d.PositionFrom(value+1) != p+1 {
						t.Fatalf("%d shards from %d to %d: position %d is not %d", shards, d.Start, d.Max, p, value)
					}
					for _, key := range []ShardKey{NoShardKey, 0, 5, math.MaxInt64} {
						id := d.Shard(value, key)
						if id < value || id > d.LastID(p) || d.Unshard(id) != value || key >= 0 && id%shards != int64(key)%shards {
							t.Fatalf("%d shards: value %d with key %d gives %d", shards, value, key, id)
						}
					}
				}
			}
		}
	}
}

func TestIDsWithoutAKeyGoRoundTheShards(t *testing.T) {
	const shards, rounds = 3000, 3
	d := DefineCounter("s")
	d.Shards = shards
	r := newRig(t, "twitter", ClockSteady, 0)
	var counted, minted [shards]int
	for value := range d.Range(0, shards*rounds).All() {
		counted[d.Shard(value, NoShardKey)%shards]++
		id, wait, err := r.MintSharded(shards, NoShardKey)
		if wait != 0 || err != nil {
			t.Fatalf("wait %v: %v", wait, err)
		}
		minted[id%shards]++
		r.pass(ms / 3)
	}
	for shard := range shards {
		if counted[shard] != rounds || minted[shard] != rounds {
			t.Fatalf("shard %d has %d counted and %d minted IDs, want %d", shard, counted[shard], minted[shard], rounds)
		}
	}
}

// Each tick must serve sequence size / shards IDs with any one key, or a quiet caller would wait.
func TestMinterServesEveryShardInEveryTick(t *testing.T) {
	for _, c := range []struct {
		layout string
		shards int64
	}{{"twitter", 16}, {"twitter", 1000}, {"twitter", 4096}, {"sonyflake", 3}, {"sonyflake", 255}} {
		r := newRig(t, c.layout, ClockWait, 0)
		for key := range ShardKey(300) {
			for range r.layout.sequence.size() / c.shards {
				if id, wait, err := r.MintSharded(c.shards, key*37); id%c.shards != int64(key*37)%c.shards || wait != 0 || err != nil {
					t.Fatalf("%v: key %d gives %d, and a wait of %v: %v", c, key*37, id, wait, err)
				}
			}
			r.pass(r.layout.Tick())
		}
	}
}

func TestShardsAreRefusedWithTheirCause(t *testing.T) {
	counter := func(change func(*Definition)) Definition {
		d := DefineCounter("s")
		change(&d)
		return d.WithDefaults()
	}
	for _, c := range []struct {
		def    Definition
		shards int64
		words  string
	}{
		{DefineCounter("s"), 1, "from 2 to 65536"},
		{DefineCounter("s"), -4, "from 2 to 65536"},
		{DefineCounter("s"), MaxShards + 1, "from 2 to 65536"},
		{DefineScrambledBits("s", 31), 4, "only a counter or a Snowflake"},
		{DefineUUID("s", 4), 4, "only a counter or a Snowflake"},
		{counter(func(d *Definition) { d.Mode = Gapless }), 4, "gapless"},
		{counter(func(d *Definition) { d.Scoped = true }), 4, "scoped"},
		{counter(func(d *Definition) { d.Increment = 2 }), 4, "increment must be 1"},
		{counter(func(d *Definition) { d.Max = 6 }), 4, "no room"},
		{formatted("A{n}"), 4, "format"},
		{DefineSnowflake("s", layoutOf(t, "js53")), 257, "256 sequence values"},
		{DefineSnowflake("s", layoutOf(t, "sonyflake")), 16, "odd number"},
	} {
		c.def.Shards = c.shards
		expectInvalid(t, c.words, c.def.Validate(), c.words)
	}
}
