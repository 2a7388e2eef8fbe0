package check

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// standbyClient is the client that withTakeover adds.
const standbyClient = 3

// withTakeover returns a history in which the standby n2 replaces n1, or else one in which both
// are put back and adopted. It lacks the calls that would make it conclusive.
func withTakeover(mode ids.Mode, inPlace bool, subject ops) *history.History {
	h := validHistory(mode, subject...)
	h.Clients = append(h.Clients, history.Client{Name: "stub of the standby", Standby: true})
	if inPlace {
		h.Takeover = &history.Takeover{Recorded: 200, Lost: 300, Reachable: 300, Halted: 400, Began: 500, Serving: 600, Books: 700, Released: 800}
		return h
	}
	h.Takeover = &history.Takeover{Replaced: []string{"n1"}, Recorded: 200, Lost: 300, Began: 300, Serving: 400, Reachable: 500, Halted: 600, Books: 700, Released: 800}
	h.FinalStates = h.FinalStates[1:]
	return h
}

func TestRulesOfTakeovers(t *testing.T) {
	const unique, ordered, gapless, standby, adoption, sound = ids.Unique, ids.Ordered, ids.Gapless, false, true, "inconclusive, too short"
	old := func(at time.Duration, id int64) history.Op { return take(at, at+1, id, 1) }
	onStandby := func(op history.Op) history.Op {
		op.Client = standbyClient
		return op
	}
	fresh := func(at time.Duration, id int64) history.Op { return onStandby(old(at, id)) }
	held := func(key uint64, at time.Duration) history.Op { return withOutcome(history.Held, lost(key, at, at+1)) }
	for _, c := range []struct {
		name    string
		mode    ids.Mode
		inPlace bool
		ops     ops
		want    string
	}{
		{"an ID from both sites", unique, standby, ops{fresh(410, 20), old(420, 20)}, "no-overlap 1"},
		{"the old site stays below", ordered, standby, ops{old(410, 10), fresh(420, 100), old(430, 12)}, sound},
		{"the old site falls", ordered, standby, ops{old(410, 12), fresh(420, 100), old(430, 10)}, "real-time-order 1"},
		{"the standby is below", ordered, standby, ops{old(410, 100), fresh(420, 10)}, "real-time-order 1"},
		{"an advance on the standby", ordered, standby, ops{onStandby(advance(410, 411, 100)), old(420, 10)}, sound},
		{"the standby forgets an advance", ordered, standby, ops{advance(250, 251, 100), fresh(420, 10)}, "advance 1"},
		{"the old site forgets one", ordered, standby, ops{onStandby(advance(410, 411, 200)), advance(420, 421, 100), old(430, 10)}, "advance 1"},
		{"the old site issues after its halt", unique, standby, ops{old(610, 10), fresh(610, 100)}, "halted 1"},
		{"an ID before the halt", unique, adoption, ops{old(310, 10)}, "halted 1"},
		{"an answer from before the disks were put back", unique, adoption, ops{take(290, 310, 10, 1)}, sound},
		{"an ID during the adoption", unique, adoption, ops{old(510, 10)}, sound},

		{"held, and then the books", gapless, standby, ops{keyed(1, old(410, 10)), onStandby(held(2, 420)), keyed(2, fresh(710, 12))}, sound},
		{"not held", gapless, standby, ops{keyed(1, fresh(410, 10))}, "held 1"},
		{"not held after an adoption", gapless, adoption, ops{keyed(1, old(610, 10))}, "held 1"},
		{"a recorded key", gapless, standby, ops{lost(1, 150, 151), keyed(1, fresh(410, 10))}, sound},
		{"held on the old site", gapless, standby, ops{held(1, 410)}, "held 1"},
		{"held after the books", gapless, adoption, ops{held(1, 810)}, "held 1"},
		{"a key that no record holds", gapless, standby, ops{keyed(1, old(410, 10)), keyed(1, fresh(810, 12))}, sound},
		{"a recorded key is forgotten", gapless, standby, ops{keyed(1, old(150, 10)), keyed(1, fresh(810, 12))}, "same-answer 1"},
		{"books that are too low", gapless, standby, ops{keyed(1, old(410, 10)), keyed(2, fresh(810, 10))}, "no-overlap 1"},
		{"an answer that the books lack", gapless, adoption, ops{lost(1, 250, 251), withOutcome(history.Backwards, lost(2, 810, 811))}, sound},
		{"backwards with no such answer", gapless, adoption, ops{withOutcome(history.Backwards, lost(2, 810, 811))}, "backwards 1"},
		{"backwards below a ceiling", ordered, adoption, ops{lost(0, 250, 251), withOutcome(history.Backwards, lost(0, 810, 811))}, "backwards 1"},
		{"a lost answer after an advance", gapless, adoption, ops{advance(240, 241, 100), lost(1, 250, 251), keyed(2, old(260, 102)), keyed(1, old(810, 104))}, sound},
		{"more than that answer", gapless, adoption, ops{advance(240, 241, 100), lost(1, 250, 251), keyed(2, old(260, 104)), keyed(1, old(810, 106))}, "no-hole 1"},
		{"a jump past the books", gapless, standby, ops{keyed(1, old(410, 10)), keyed(2, fresh(810, 14))}, "no-hole 1"},
	} {
		if r := History(withTakeover(c.mode, c.inPlace, c.ops)); summarize(r) != c.want {
			t.Errorf("%s: got %s, want %s: %+v", c.name, summarize(r), c.want, r.Violations)
		}
	}
}

func TestATakeoverExplainsOnlyItsOwnHalt(t *testing.T) {
	for _, c := range []struct {
		inPlace   bool
		alarm     history.Alarm
		explained bool
	}{
		{false, history.Alarm{Node: "n1", At: 550, Claim: history.Halted}, true},
		{false, history.Alarm{Node: "n1", At: 450, Claim: history.Halted}, false},
		{false, history.Alarm{Node: "n2", At: 550, Claim: history.Halted}, false},
		{true, history.Alarm{Node: "n2", At: 350, Claim: history.Halted}, true},
		{true, history.Alarm{Node: "n2", At: 350, Claim: history.Rewound}, false},
		{true, history.Alarm{Node: "n2", At: 750, Claim: history.Halted}, false},
	} {
		h := withTakeover(ids.Unique, c.inPlace, nil)
		h.Alarms = []history.Alarm{c.alarm}
		if got := summarize(History(h)); (got != "false-alarm 1") != c.explained {
			t.Errorf("%+v: got %s", c, got)
		}
	}

	h := withTakeover(ids.Unique, false, nil)
	h.Takeover.Halted = 0
	if got := summarize(History(h)); got != "noticed 1" {
		t.Errorf("a site that does not halt gives %s", got)
	}
}

func TestATakeoverMustShowBothSitesIssuing(t *testing.T) {
	beside := take(410, 411, 100, 1)
	beside.Client = standbyClient
	for name, c := range map[string]struct {
		ops   ops
		shown bool
	}{
		"both":                        {ops{take(410, 411, 10, 1), beside}, true},
		"only the standby":            {ops{beside}, false},
		"only the old site":           {ops{take(410, 411, 10, 1)}, false},
		"the old one before the move": {ops{take(390, 411, 10, 1), beside}, false},
	} {
		why := History(withTakeover(ids.Unique, false, c.ops)).WhyInconclusive
		if missing := slices.ContainsFunc(why, func(s string) bool { return strings.Contains(s, "both seen to issue unique IDs") }); missing == c.shown {
			t.Errorf("%s: the run is inconclusive because of %q", name, why)
		}
	}
}
