package alloc

import (
	"math"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

func TestPlanFollowsDemand(t *testing.T) {
	for name, test := range map[string]struct {
		taken      ids.Position
		over       time.Duration
		rangeSize  int64
		left, want ids.Position
	}{
		"steady":       {10_000, time.Second, 1, large, 30_000},
		"burst":        {10_000, 0, 1, large, 160_000},
		"quiet":        {10_000, time.Hour, 1, large, 1000},
		"large ranges": {0, time.Second, 5000, large, 5000},
		"32 bits":      {1 << 30, time.Second, 1, 1 << 31, 1 << 15},
		"nearly spent": {10_000, time.Second, 1, 60_000, 0},
		"extremes":     {1 << 63, 0, large, 1 << 63, 1 << 47},
	} {
		d := demand{taken: test.taken, since: time.Unix(0, 0)}
		got := d.plan(d.since.Add(test.over), ids.Definition{RangeSize: test.rangeSize}, test.left)
		if got > test.want || got+1 < test.want || d.taken != 0 {
			t.Errorf("%s: planned %d, want %d; %d are still counted", name, got, test.want, d.taken)
		}
	}
}

func TestThousandFailoversSpareA32BitSequence(t *testing.T) {
	r := newRig(t, math.MaxInt32)
	var issued ids.Position
	for range 1000 {
		// Each leader dies at the worst moment, just as it has asked for more.
		for served := 0; served < 100 || r.proposed == nil; served++ {
			if r.proposed != nil {
				r.commit()
			}
			issued += ids.Position(r.answer(r.serve(Request{Count: 1000})).Range.Count)
		}
		r.failOver()
	}
	if lost := float64(r.state.Mark-issued) / math.MaxInt32; lost > 0.03 {
		t.Errorf("the failovers cost %.1f%% of the sequence", 100*lost)
	}
}
