package view_test

import (
	"testing"

	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestQuorum(t *testing.T) {
	type members = []*idraftv1.MemberStatus
	ready := &idraftv1.MemberStatus{Role: idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER, Voter: true, Ready: true}
	waiting := &idraftv1.MemberStatus{Role: idraftv1.MemberRole_MEMBER_ROLE_FOLLOWER, Voter: true}
	gone := &idraftv1.MemberStatus{Role: idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE, Voter: true}
	learner := &idraftv1.MemberStatus{Role: idraftv1.MemberRole_MEMBER_ROLE_LEARNER, Ready: true}
	for name, c := range map[string]struct {
		members members
		want    view.Quorum
	}{
		"five sound":         {members{ready, ready, ready, ready, ready}, view.Quorum{Voters: 5, Needed: 3, Ready: 5, Spare: 2}},
		"four sound":         {members{ready, ready, ready, ready}, view.Quorum{Voters: 4, Needed: 3, Ready: 4, Spare: 1}},
		"learners are aside": {members{ready, ready, gone, learner}, view.Quorum{Voters: 3, Needed: 2, Ready: 2}},
		"an election":        {members{waiting, waiting, gone}, view.Quorum{Voters: 3, Needed: 2}},
		"a majority gone":    {members{waiting, gone, gone, learner}, view.Quorum{Voters: 3, Needed: 2, Lost: true}},
	} {
		if got := view.NewStatus(&idraftv1.StatusResponse{Members: c.members}).Quorum; *got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, *got, c.want)
		}
	}
}

func TestLag(t *testing.T) {
	status := view.NewStatus(&idraftv1.StatusResponse{Members: []*idraftv1.MemberStatus{
		{Role: idraftv1.MemberRole_MEMBER_ROLE_LEARNER, AppliedIndex: 3},
		{Role: idraftv1.MemberRole_MEMBER_ROLE_LEADER, AppliedIndex: 10},
		{Role: idraftv1.MemberRole_MEMBER_ROLE_UNREACHABLE},
	}})
	for i, want := range []uint64{7, 0, 0} {
		if got := status.Members[i].Lag; got != want {
			t.Errorf("member %d lags by %d, want %d", i, got, want)
		}
	}
}
