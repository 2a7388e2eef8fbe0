package witness

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/cluster/internal/disk"
	"github.com/idraft/idraft/internal/must"
)

// member is a Witness with a log that the test sets.
type member struct {
	*Witness
	log Log
}

func start(t *testing.T, name string, saved []byte, adjust ...func(*Config)) *member {
	t.Helper()
	cfg := Config{Process: Process{Member: raft.ServerID(name), Name: name, Boot: name}, RequiresTokens: true, Now: time.Now, OnChange: func(*Standing) {}}
	for _, change := range adjust {
		change(&cfg)
	}
	w, err := New(cfg, saved)
	must.Succeed(t, err)
	return &member{Witness: w}
}

// commit adds committed entries of a term, up to the index last.
func (m *member) commit(term, last uint64) *member {
	m.log.Committed = []disk.Run{{Term: term, First: m.log.Last.Index + 1, Last: last}}
	m.log.Term, m.log.Last = term, disk.Position{Term: term, Index: last}
	m.Observe(m.log)
	return m
}

func (m *member) hear(from *member, proved bool) {
	s := from.Tell(m.cfg.Member, from.log)
	s.Proved = proved
	m.Hear(from.cfg.Process, s, m.log, s.Yours.Index <= m.log.Last.Index)
}

func (m *member) want(t *testing.T, votes, counts bool) {
	t.Helper()
	if s := m.Standing(); s.Votes() != votes || s.Counts() != counts {
		t.Fatalf("%s has the standing %+v, want votes %v and counts %v", m.cfg.Name, s, votes, counts)
	}
}

func TestAStartingMemberWaitsForAllTheOthers(t *testing.T) {
	a, others := start(t, "a", nil), []raft.ServerID{"b", "old"}
	a.hear(start(t, "b", nil), false)
	a.EndStart(others)
	a.want(t, false, false)
	a.HearNothing(Process{Member: "old"})
	a.EndStart(others)
	a.want(t, true, true)
}

func TestNoVoteGoesToALogThatLacksACommittedEntry(t *testing.T) {
	a := start(t, "a", nil).commit(2, 5)
	a.EndStart(nil)
	a.hear(start(t, "b", nil).commit(2, 9), false)
	a = start(t, "a", a.Save())
	a.EndStart(nil)
	if a.MayElect(disk.Position{Term: 2, Index: 8}) || !a.MayElect(disk.Position{Term: 2, Index: 9}) {
		t.Error("the vote does not depend on entry 9")
	}
}

func TestARewoundMemberNeedsALeadersProofAndThenItsEntries(t *testing.T) {
	leader := start(t, "leader", nil)
	leader.log.Leads = true
	leader.commit(2, 20).hear(start(t, "a", nil).commit(2, 10), false)

	a := start(t, "a", nil).commit(2, 5)
	a.EndStart(nil)
	a.hear(leader, false)
	if a.want(t, false, false); a.MayFollow(leader.cfg.Process, 2) {
		t.Fatal("it follows a leader that has proved nothing")
	}
	a.hear(leader, true)
	if !a.MayFollow(leader.cfg.Process, 2) || a.MayFollow(leader.cfg.Process, 3) || a.MayFollow(Process{Member: "leader", Boot: "later"}, 2) {
		t.Fatal("the proof must hold for one process in one term")
	}
	a.commit(2, 19).want(t, false, true)
	a.commit(2, 20).want(t, true, true)
}

func TestWhoMayEnterAnEpochWithoutHaltingIt(t *testing.T) {
	a, b := start(t, "a", nil).commit(2, 10), start(t, "b", nil).commit(2, 5).commit(3, 8)
	epoch := NextEpoch("id", map[raft.ServerID]Statement{"a": a.Tell("", a.log), "b": b.Tell("", b.log)})
	if want := (disk.Position{Term: 4, Index: 11}); epoch.Start != want {
		t.Fatalf("the epoch starts at %+v, want %+v", epoch.Start, want)
	}
	a.Resume(epoch)
	a.log.Last = epoch.Start
	a.commit(5, 13)
	withTail := start(t, "c", nil).commit(2, 5)
	withTail.log.Last = disk.Position{Term: 4, Index: 6}
	for name, c := range map[string]struct {
		*member
		halts bool
	}{
		"a member that took part":                     {b, false},
		"one with nothing":                            {start(t, "c", nil), false},
		"one behind either history":                   {start(t, "c", nil).commit(2, 5).commit(3, 7), false},
		"one that has followed on the first release":  {start(t, "c", nil).commit(4, 11).commit(5, 14), false},
		"one with another snapshot at the same place": {start(t, "c", nil).commit(4, 11), true},
		"one ahead":                      {start(t, "c", nil).commit(2, 11), true},
		"one of a third history":         {start(t, "c", nil).commit(1, 3), true},
		"one whose log could be elected": {withTail, true},
	} {
		c.Halt("an earlier halt")
		c.hear(a, false)
		if s := c.Standing(); (s.Halt != nil) != c.halts || s.Epoch != epoch.Start {
			t.Errorf("%s has the standing %+v", name, s)
		}
	}

	late := start(t, "c", nil)
	late.Halt("an earlier halt")
	if a.hear(late, false); a.Standing().Halt != nil {
		t.Error("a halt of the earlier epoch has halted the later one")
	}
}

func TestAClearedAlarmDoesNotComeBackFromAMemberThatWasAway(t *testing.T) {
	a, b := start(t, "a", nil), start(t, "b", nil)
	a.RaiseAlarm(Alarm{Token: "first"})
	a.RaiseAlarm(Alarm{Token: "second"})
	if b.hear(a, false); b.Standing().Notices.Alarm.Token != "first" {
		t.Fatal("the first alarm was not passed on")
	}
	a.ClearAlarm()
	a.hear(b, false)
	b.hear(a, false)
	if a.Standing().Notices.Alarm != nil || b.Standing().Notices.Alarm != nil {
		t.Error("the alarm still stands")
	}
}

func TestAnOpenedClusterRequiresTokensAgainOnlyAfterAMemberRanWithout(t *testing.T) {
	a := start(t, "a", nil)
	want := func(required bool) {
		t.Helper()
		if a.RequireTokens(); a.Standing().Notices.TokensRequired() != required {
			t.Fatalf("tokens required: %v", !required)
		}
	}
	want(true)
	a.OpenToAnyone()
	want(false)
	a.hear(start(t, "b", a.Save(), func(cfg *Config) { cfg.RequiresTokens = false }), false)
	want(true)
}
