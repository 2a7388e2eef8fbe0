package rpc

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

var overlapNow = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// tinySnowflake returns random settings with at most 12 bits, and the set of all their IDs.
func tinySnowflake(t *testing.T, r *rand.Rand) (ids.SnowflakeSettings, map[int64]bool) {
	widths := map[string]int{"worker": 1 + r.IntN(3), "sequence": 1 + r.IntN(2), "datacenter": r.IntN(3), "rollback": r.IntN(2)}
	var fields []string
	for _, name := range []string{"worker", "sequence", "datacenter", "rollback"} {
		if widths[name] > 0 {
			fields = append(fields, fmt.Sprint(name, ":", widths[name]))
		}
	}
	r.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	timeBits, tick := 1+r.IntN(4), time.Duration(1+r.IntN(3))*time.Millisecond
	began := ids.Tick(r.IntN(1 << timeBits))
	l, err := ids.NewLayout(fmt.Sprintf("time:%d,%s", timeBits, strings.Join(fields, ",")), tick, overlapNow.Add(-time.Duration(began)*tick))
	must.Succeed(t, err)

	a, b := ids.Worker(r.Int64N(int64(l.Workers()))), ids.Worker(r.Int64N(int64(l.Workers())))
	s, rollbacks := ids.SnowflakeSettings{Layout: l, FirstWorker: min(a, b), LastWorker: max(a, b)}, int64(1)
	if widths["rollback"] > 0 && r.IntN(2) == 0 {
		s.ClockPolicy, rollbacks = ids.ClockBits, 2
	}
	all := make(map[int64]bool)
	for tick := began; tick < l.Ticks(); tick++ {
		for worker := s.FirstWorker; worker <= s.LastWorker; worker++ {
			for n := range rollbacks << widths["sequence"] {
				all[l.Encode(ids.Parts{Tick: tick, Worker: worker, Sequence: n / rollbacks, Rollback: n % rollbacks})] = true
			}
		}
	}
	return s, all
}

func TestOverlapAgreesWithBruteForce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	const pairs = 5000
	overlaps := 0
	for range pairs {
		a, idsOfA := tinySnowflake(t, r)
		b, idsOfB := tinySnowflake(t, r)
		want, overlap := int64(math.MaxInt64), false
		for id := range idsOfA {
			if idsOfB[id] {
				want, overlap = min(want, id), true
			}
		}
		if got, found := mintable(a, overlapNow).lowestShared(mintable(b, overlapNow)); found != overlap || found && got != want {
			t.Fatalf("%+v and %+v: got %d, %v; want %d, %v", a, b, got, found, want, overlap)
		}
		if overlap {
			overlaps++
		}
	}
	if overlaps < pairs/10 || overlaps > pairs*9/10 {
		t.Errorf("%d of %d pairs overlap, which tests only one answer", overlaps, pairs)
	}
}

func TestOverlapOfFullSizedLayouts(t *testing.T) {
	set := func(layout string, first, last ids.Worker) idSet {
		l, err := ids.NewLayout(layout, 0, time.Time{})
		must.Succeed(t, err)
		return mintable(ids.SnowflakeSettings{Layout: l, FirstWorker: first, LastWorker: last}, overlapNow)
	}
	for name, test := range map[string]struct {
		a, b idSet
		want bool
	}{
		"more time bits":                {set("time:41,worker:6,sequence:6", 0, 63), set("time:51,worker:6,sequence:6", 0, 63), true},
		"more time bits, other workers": {set("time:41,worker:6,sequence:6", 0, 31), set("time:51,worker:6,sequence:6", 32, 63), false},
		"another epoch":                 {set("twitter", 5, 5), set("discord", 5, 5), true},
		"another epoch, other workers":  {set("twitter", 5, 5), set("discord", 6, 1023), false},
		"workers in other bits":         {set("twitter", 0, 0), set("sonyflake", 1, 1), true},
		"one ends below the other":      {set("twitter", 0, 1023), set("js53", 0, 127), false},
	} {
		if _, got := test.a.lowestShared(test.b); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if got := patternsOf(0, math.MaxInt64); len(got) != 1 {
		t.Errorf("all IDs are divided into %v", got)
	}
}
