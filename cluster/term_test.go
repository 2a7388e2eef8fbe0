package cluster

import (
	"errors"
	"testing"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

func TestRequireRefusesAVersionThatAMemberLacks(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		for i, version := range []fsm.Version{3, 3, 2} {
			nodes[i].self.Version = version
		}
		term := form(t, nodes)
		// A learner applies commands too.
		must(t, term.raft.DemoteVoter(nodes[2].self.ID, 0, patience).Error())

		must(t, term.Require(2))
		err := term.Require(3)
		wantError(t, err, "version 3", "not yet seen on n3: upgrade")
		if !errors.Is(err, ids.ErrConflict) {
			t.Errorf("%v does not match ErrConflict", err)
		}
	})
}

func TestUnknownOutcomeEndsTheTerm(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		term := form(t, nodes)
		nodes[1].port.down.Store(true)
		nodes[2].port.down.Store(true)

		if _, err := term.Commit([]fsm.Command{&fsm.Open{}}); !errors.Is(err, ErrNotLeader) {
			t.Errorf("Commit returned %v, want %v", err, ErrNotLeader)
		}
		if term.Context().Err() == nil {
			t.Error("the Term lives on")
		}
	})
}
