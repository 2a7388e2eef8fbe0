package operate

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestAReplacementResumesAtEveryStep(t *testing.T) {
	member := func(id, name string) *idraftv1.MemberStatus {
		return &idraftv1.MemberStatus{Member: &idraftv1.Member{Id: id, Name: name}}
	}
	other, old, fresh := member("a", "n1"), member("old", "n2"), member("new", "n2")
	joined := &idraftv1.StatusResponse{Self: fresh.GetMember(), Cluster: "c"}
	for step, c := range map[string]struct {
		members memberList
		want    string
	}{
		"joined":           {memberList{other, old}, "old"},
		"both are members": {memberList{other, fresh, old}, "old"},
		"finished":         {memberList{other, fresh}, ""},
	} {
		for _, name := range []string{"n2", "old"} {
			if got, err := c.members.replacedBy(joined, name); got != c.want || err != nil {
				t.Errorf("%s: replacing %s removes %q, %v; want %q", step, name, got, err, c.want)
			}
		}
	}
	if _, err := (memberList{other, fresh, old}).find("n2"); !errors.Is(err, ids.ErrConflict) {
		t.Errorf("a name that two members share gave %v", err)
	}
}

// threePages serves one sequence a page, named after its page token.
type threePages struct{ idraftv1.AdminServiceClient }

func (threePages) ListSequences(_ context.Context, r *idraftv1.ListSequencesRequest, _ ...grpc.CallOption) (*idraftv1.ListSequencesResponse, error) {
	return &idraftv1.ListSequencesResponse{
		Sequences:     []*idraftv1.Sequence{{Definition: &idraftv1.Definition{Name: r.GetPageToken()}}},
		NextPageToken: map[string]string{"": "b", "b": "c"}[r.GetPageToken()],
	}, nil
}

func TestListReadsEveryPage(t *testing.T) {
	var all []string
	err := EachSequence(t.Context(), threePages{}, func(s *idraftv1.Sequence) { all = append(all, s.GetDefinition().GetName()) })
	if err != nil || len(all) != 3 || all[2] != "c" {
		t.Errorf("got %v, %v", all, err)
	}
}
