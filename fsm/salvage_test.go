package fsm

import (
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

func TestSalvageTakesOnlyMarksFromTheEntryInDoubt(t *testing.T) {
	var logs []*raft.Log
	for i, commands := range [][]Command{
		{create("a", ids.Gapless), &Grant{Name: "a", Key: "sure", Count: 2}},
		{
			&Grant{Name: "a", Key: "sure", Count: 2},
			&Grant{Name: "a", Key: "doubtful", Count: 3},
			&Create{Definition: ids.DefineScrambledBits("b", 31), ScrambleKey: "0123456789abcdef"},
		},
		nil, // a later leader's first entry proves nothing
	} {
		entry := Entry{Commands: commands}
		logs = append(logs, &raft.Log{Index: uint64(i + 1), Term: 1, Type: raft.LogCommand, Data: entry.Encode()})
	}
	m := newMachine(t)
	m.ReplayUncommitted(slices.Values(logs))

	if s, err := m.Sequence("a"); err != nil || s.Mark != 5 {
		t.Errorf("the mark is %d (%v), want 5", s.Mark, err)
	}
	if r, err := m.Lookup("a", "sure"); err != nil || r.Count != 2 {
		t.Errorf("the committed key has %+v (%v)", r, err)
	}
	_, keyErr := m.Lookup("a", "doubtful")
	_, sequenceErr := m.Sequence("b")
	if !errors.Is(keyErr, ids.ErrNotFound) || !errors.Is(sequenceErr, ids.ErrNotFound) {
		t.Errorf("the doubtful key gives %v and the scrambled sequence %v", keyErr, sequenceErr)
	}
}

func TestSalvageCountsEveryGrantInDoubt(t *testing.T) {
	m := newMachine(t)
	m.must(create("a", ids.Gapless))
	m.ReplayUncommitted(slices.Values([]*raft.Log{m.nextLog(grant("a", "first"), grant("a", "second"))}))
	m.wantSpan(grant("a", "new"), 2, 3)
}
