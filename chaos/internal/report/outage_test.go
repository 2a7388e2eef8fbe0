package report

import (
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
)

func TestOutage(t *testing.T) {
	const s = time.Second
	h := synthetic(0, 0, 30*s)
	for _, end := range []time.Duration{12, 1, 20, 2, 3, 11, 10} {
		h.Ops = append(h.Ops, history.Op{End: end * s, Call: history.Take, Outcome: history.OK, Sequence: uint16(1 + end%2)})
	}
	// None of these shows that a quorum serves IDs.
	h.Ops = append(h.Ops,
		history.Op{End: 6 * s, Call: history.Take, Outcome: history.OK},
		history.Op{End: 7 * s, Call: history.Take, Outcome: history.Unknown, Sequence: 1},
		history.Op{End: 8 * s, Call: history.Create, Outcome: history.OK, Sequence: 1})
	successes := measure(h).successes
	for name, c := range map[string]struct {
		start, end time.Duration
		want       string
	}{
		"service goes on":         {s, 5 * s / 2, "1s"},
		"outlasts the fault":      {2 * s, 4 * s, "7s"},
		"began before the fault":  {5 * s, 6 * s, "5s"},
		"fault without length":    {3 * s, 3 * s, "7s"},
		"longest of several":      {s, 13 * s, "8s"},
		"service never resumes":   {19 * s, 22 * s, "≥ 10s"},
		"fault after the load":    {31 * s, 32 * s, "–"},
		"later gap is not blamed": {10 * s, 11 * s, "1s"},
	} {
		if got := successes.outage(history.Fault{Start: c.start, End: c.end}).String(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestKindsCountOnlyFaultsThatTookEffect(t *testing.T) {
	var all []fault
	for _, n := range []time.Duration{9, 1, 0, 4, 2} {
		all = append(all, fault{Fault: history.Fault{Kind: "kill", TookEffect: n > 0}, Outage: outage{length: n * time.Second, measured: true}})
	}
	if k := kinds(all)[0]; k.TookEffect != 4 || k.Median.String() != "3s" || k.Worst.String() != "9s" {
		t.Errorf("took %d, median %s, worst %s", k.TookEffect, k.Median, k.Worst)
	}
}
