package operate

import (
	"errors"
	"testing"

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
		members roster
		want    string
	}{
		"joined":           {roster{other, old}, "old"},
		"both are members": {roster{other, fresh, old}, "old"},
		"finished":         {roster{other, fresh}, ""},
	} {
		for _, name := range []string{"n2", "old"} {
			if got, err := c.members.replacedBy(joined, name); got != c.want || err != nil {
				t.Errorf("%s: replacing %s removes %q, %v; want %q", step, name, got, err, c.want)
			}
		}
	}
	if _, err := (roster{other, fresh, old}).find("n2"); !errors.Is(err, ids.ErrConflict) {
		t.Errorf("a name that two members share gave %v", err)
	}
}
