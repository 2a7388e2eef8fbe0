package client

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestOnlyPlainCallsOnOneSequenceShareARequest(t *testing.T) {
	def := definition{Definition: ids.DefineCounter("any")}
	a, b := newSequence(nil, "a"), newSequence(nil, "b")
	a.definition.Store(&def)
	b.definition.Store(&def)
	plain := rangeRequest{sequence: a, count: 1}
	for name, test := range map[string]struct {
		middle rangeRequest
		counts []int64
	}{
		"plain":            {rangeRequest{sequence: a, count: 5}, []int64{7}},
		"another sequence": {rangeRequest{sequence: b, count: 5}, []int64{1, 5, 1}},
		"another scope":    {rangeRequest{sequence: &Sequence{shared: a.shared, scope: "acme"}, count: 5}, []int64{1, 5, 1}},
		"request key":      {rangeRequest{sequence: a, count: 5, key: "k"}, []int64{1, 5, 1}},
		"refill":           {rangeRequest{sequence: a, count: 5, refill: true}, []int64{1, 5, 1}},
		"range size":       {rangeRequest{sequence: a}, []int64{1, 0, 1}},
		"large":            {rangeRequest{sequence: a, count: maxMergedCount + 1}, []int64{1, maxMergedCount + 1, 1}},
	} {
		var counts []int64
		for _, g := range merge(nil, []*call{{rangeRequest: plain}, {rangeRequest: test.middle}, {rangeRequest: plain}}) {
			counts = append(counts, g.toProto().GetCount())
		}
		if !slices.Equal(counts, test.counts) {
			t.Errorf("%s: requests for %v, want %v", name, counts, test.counts)
		}
	}
}

func TestBadRepliesAreErrors(t *testing.T) {
	for name, test := range map[string]struct {
		results []*idraftv1.RangeResult
		want    string
	}{
		"no results":      {nil, "0 results for 1"},
		"extra result":    {append(oneRange(5, 2, 2), oneRange(9, 2, 2)...), "2 results for 1"},
		"empty result":    {[]*idraftv1.RangeResult{{}}, "no range of"},
		"short":           {oneRange(5, 1, 2), "2 were asked for"},
		"long":            {oneRange(5, 3, 2), "2 were asked for"},
		"other increment": {oneRange(5, 2, 1), "no range of"},
		"between values":  {oneRange(6, 2, 2), "no range of"},
		"negative":        {oneRange(-1, 2, 2), "no range of"},
		"overflow":        {oneRange(math.MaxInt64, 2, 2), "no range of"},
		"already seen":    {oneRange(1, 2, 2), "gone backwards"},
	} {
		runVirtual(t, name, func(t *testing.T) {
			cluster := newFakeCluster()
			cluster.define("odd", func(d *ids.Definition) { d.Mode, d.Increment = ids.Ordered, 2 })
			n := cluster.start(t)
			s := connect(t, Config{}, n).Sequence("odd")
			next(t, s)
			n.replyAlways(test.results)
			_, err := s.Range(t.Context(), 2)
			wantErrorText(t, err, test.want)
			n.setScript(nil)
			equal(t, "ID afterwards", next(t, s), 3)
		})
	}
}

func TestClientsNeverMakeUpTheSameKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeCluster().start(t)
		for want := int64(1); want <= 3; want++ {
			equal(t, "first ID of a new client", next(t, connect(t, Config{}, n).Sequence("gapless")), want)
		}
	})
}

func TestRepeatedKeyDoesNotHideThatTheClusterWentBackwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newFakeCluster()
		s := connect(t, Config{}, cluster.start(t)).Sequence("gapless")
		for _, key := range []string{"first", "second", "first"} {
			_, err := s.RangeWithKey(t.Context(), key, 1)
			must.Succeed(t, err)
		}
		cluster.locked(func() { cluster.marks["gapless"] = 1 })
		wantError(t, nextError(t.Context(), s), ids.ErrBackwards)
	})
}
