package check

import (
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

func TestRulesOfRewinds(t *testing.T) {
	type run = *history.History
	alarm := func(node string, at time.Duration, claim history.Claim) func(run) {
		return func(h run) { h.Alarms = []history.Alarm{{Node: node, At: at, Claim: claim}} }
	}
	call := func(op history.Op) func(run) { return func(h run) { h.Ops = append(h.Ops, op) } }
	const buffered = 3
	for _, c := range []struct {
		name   string
		change func(run)
		want   string
	}{
		{"unchanged", func(run) {}, "valid"},
		{"a rewound member goes unnoticed", func(h run) { h.Rewinds[0].Noticed = 0 }, "noticed 1"},
		{"no halt", func(h run) { h.Rewinds[1].Noticed, h.Rewinds[1].Resumed = 0, 0 }, "noticed 1"},
		{"interrupted before the halt", func(h run) { h.Rewinds[1].Noticed, h.Rewinds[1].Resumed, h.Complete = 0, 0, false }, "inconclusive"},

		{"the member that was put back", alarm("n1", 215, history.Rewound), "valid"},
		{"another member", alarm("n2", 215, history.Rewound), "false-alarm 1"},
		{"before it was put back", alarm("n1", 205, history.Rewound), "false-alarm 1"},
		{"after it had healed", alarm("n1", 235, history.Rewound), "false-alarm 1"},
		{"a halt over one member", alarm("n1", 215, history.Halted), "false-alarm 1"},
		{"a halt over a majority", alarm("n2", 315, history.Halted), "valid"},
		{"a halt after the resume", alarm("n2", 355, history.Halted), "false-alarm 1"},
		{"a halt that never ended", func(h run) { h.Rewinds[1].End = 0; alarm("n2", 355, history.Halted)(h) }, "valid"},
		{"a member taken for a copy", alarm("n1", 315, history.Copy), "false-alarm 1"},

		{"served while halted", call(take(325, 326, 10, 1)), "halted 1"},
		{"began before the halt", call(take(319, 326, 10, 1)), "valid"},
		{"ended after the resume", call(take(325, 341, 10, 1)), "valid"},
		{"served from a buffer", call(next(buffered, 325, 326, 10)), "valid"},
		{"served beside a rewound member", call(take(225, 226, 10, 1)), "valid"},
		{"a repeat is never excused", func(h run) { h.Ops = append(h.Ops, take(305, 306, 10, 1), take(311, 312, 10, 1)) }, "no-overlap 1"},

		{"unequal after the resume", func(h run) { h.Rewinds[1].StateHashes[1] = "y" }, "equal-state 1"},
		{"no hashes after the resume", func(h run) { clear(h.Rewinds[1].StateHashes) }, "equal-state 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := validHistory(ids.Unique)
			h.Clients = append(h.Clients, history.Client{Name: "buffered", Buffered: true})
			h.Rewinds = []history.Rewind{
				{Nodes: []string{"n1"}, Copied: 200, PutBack: 210, Noticed: 220, End: 230},
				{Nodes: h.Nodes, MustHalt: true, Copied: 300, PutBack: 310, Noticed: 320, Resumed: 340, End: 350, StateHashes: []string{"x", "x"}},
			}
			c.change(h)
			if r := History(h); summarize(r) != c.want {
				t.Errorf("got %s, want %s: %+v", summarize(r), c.want, r)
			}
		})
	}
}

func TestEachResumeExcusesOneSkip(t *testing.T) {
	got := func(at time.Duration, key uint64, id int64) history.Op { return keyed(key, take(at, at+1, id, 1)) }
	for name, c := range map[string]struct {
		ops  ops
		want string
	}{
		"a skip each":                {ops{got(250, 3, 114), got(350, 4, 216)}, "valid"},
		"two skips in one hole":      {ops{got(350, 3, 214)}, "valid"},
		"more than two skips":        {ops{got(350, 3, 216)}, "no-hole 1"},
		"both skips after the first": {ops{got(250, 3, 214)}, "no-hole 1"},
		"a hole between resumes":     {ops{got(250, 3, 114), got(260, 4, 118)}, "no-hole 1"},
		"an unused skip, taken late": {ops{got(250, 3, 14), got(350, 4, 216)}, "no-hole 1"},
		"an answer fetched late":     {ops{lost(3, 207, 208), got(250, 3, 14), got(251, 4, 116)}, "valid"},
		"a key forgotten by each":    {ops{got(305, 2, 114), got(350, 2, 216)}, "valid"},
		"a key older than the copy":  {ops{got(250, 2, 114), got(350, 2, 216)}, "same-answer 1"},
	} {
		h := validHistory(ids.Gapless, append(c.ops, got(1, 1, 10), got(205, 2, 12))...)
		h.Rewinds = []history.Rewind{
			{MustHalt: true, Copied: 200, Noticed: 220, Resumed: 240, Skip: 50},
			{MustHalt: true, Copied: 300, Noticed: 320, Resumed: 340, Skip: 50},
		}
		if r := History(h); summarize(r) != c.want {
			t.Errorf("%s: got %s, want %s: %+v", name, summarize(r), c.want, r.Violations)
		}
	}
}
