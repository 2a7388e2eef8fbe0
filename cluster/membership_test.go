package cluster

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func wantMembers(t *testing.T, leadership *Leadership, voters, learners int) {
	t.Helper()
	gotVoters, _ := leadership.node.votersExcept("")
	if gotLearners := len(leadership.node.servers()) - len(gotVoters); len(gotVoters) != voters || gotLearners != learners {
		t.Errorf("there are %d voters and %d learners, want %d and %d", len(gotVoters), gotLearners, voters, learners)
	}
}

func TestANewMemberHasNoVoteUntilItHasCaughtUp(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 4)
		leadership, fresh := bootstrap(t, nodes[:3]), nodes[3]
		must.Succeed(t, fresh.Join(nodes[0].ClusterID()))
		fresh.port.down.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if leadership.addVoter(ctx, fresh.self) == nil {
			t.Error("a member without a log was admitted")
		}
		wantMembers(t, leadership, 3, 1)

		fresh.port.down.Store(false)
		must.Succeed(t, leadership.addVoter(t.Context(), fresh.self))
		wantMembers(t, leadership, 4, 0)
	})
}

func TestANewMemberMustUnderstandTheCommandsInUse(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 4)
		leadership, old := bootstrap(t, nodes[:3]), nodes[3]
		old.self.Version = 0
		must.Succeed(t, old.Join(nodes[0].ClusterID()))
		wantError(t, leadership.Add(t.Context(), old.self, ""), "upgrade it first")
		wantMembers(t, leadership, 3, 0)
	})
}

func TestARemovalThatWouldLoseTheQuorumIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 4)
		leadership, learner := bootstrap(t, nodes[:3]), nodes[3]
		// A learner answers, but cannot stand in for a voter.
		must.Succeed(t, learner.Join(nodes[0].ClusterID()))
		_, err := leadership.catchUp(t.Context(), learner.self)
		must.Succeed(t, err)
		nodes[2].port.down.Store(true)
		time.Sleep(time.Second)

		err = leadership.Remove(t.Context(), nodes[1].self.ID)
		wantError(t, err, "would lose the quorum", "only 1 of the 2")
		if !errors.Is(err, ids.ErrConflict) {
			t.Errorf("%v does not match ErrConflict", err)
		}
		wantMembers(t, leadership, 3, 1)
	})
}

// With both among the voters, the majority would depend on the new member.
func TestADeadMemberIsRemovedBeforeItsReplacementVotes(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 4)
		leadership, leader, dead, fresh := bootstrap(t, nodes[:3]), nodes[0], nodes[2], nodes[3]
		dead.port.down.Store(true)
		time.Sleep(time.Second)
		must.Succeed(t, fresh.Join(leader.ClusterID()))
		must.Succeed(t, leadership.Add(t.Context(), fresh.self, dead.self.ID))
		wantMembers(t, leadership, 3, 0)

		for index := uint64(1); index <= leadership.raft.LastIndex(); index++ {
			var entry raft.Log
			if must.Succeed(t, leader.dir.Log().GetLog(index, &entry)); entry.Type != raft.LogConfiguration {
				continue
			}
			voters := slices.DeleteFunc(raft.DecodeConfiguration(entry.Data).Servers, func(s raft.Server) bool { return s.Suffrage != raft.Voter })
			if len(voters) > 3 {
				t.Errorf("entry %d has %d voters", index, len(voters))
			}
		}
	})
}

func TestALateReportDoesNotBringBackARemovedMember(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership, removed := bootstrap(t, nodes), nodes[2].self
		time.Sleep(time.Second)
		must.Succeed(t, leadership.Remove(t.Context(), removed.ID))
		removed.Endpoint = "elsewhere"
		leadership.updateMember(removed)
		wantMembers(t, leadership, 2, 0)
	})
}
