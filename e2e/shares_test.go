package e2e

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestSharesWaitForTheUpgradeOfTheLastMember(t *testing.T) {
	t.Parallel()
	first := buildRelease(t, releases(t)[0])
	s := &securedCluster{cluster: newCluster(t, 3, "--anonymous", "*")}
	old := s.nodes[0]
	old.program = first.idraft
	s.form()
	s.as("admin", "member", "transfer-leader", s.nodes[1].name).succeeds()
	s.as("admin", "sequence", "create", "events", "--snowflake", "twitter", "--workers", "0-3").succeeds()
	s.as("admin", "sequence", "create", "more", "--snowflake", "twitter", "--workers", "4-7").succeeds()
	acquire := func(sequence string) error {
		_, err := s.nodes[2].stub().AcquireLease(s.withToken(""), &idraftv1.AcquireLeaseRequest{Sequence: sequence})
		return err
	}

	const refusal = "needs command version 2, which has not yet been seen on n1"
	s.as("admin", "token", "create", "shop", "--role", "allocate", "--max-workers", "1").fails(refusal)
	s.as("admin", "token", "update", "(anonymous)", "--max-workers", "1").fails(refusal)
	s.as("admin", "token", "create", "board", "--role", "read").fails(refusal)
	for range 4 {
		must.Succeed(t, acquire("events"))
	}

	old.stop()
	old.program = binary()
	s.startNode(old)
	must.Eventually(t, "the upgrade to be seen", func() error {
		_, err := idraftv1.NewAdminServiceClient(s.nodes[1].conn).UpdateToken(s.withToken(firstAdminToken), &idraftv1.UpdateTokenRequest{
			Name: "(anonymous)", MaxWorkers: &idraftv1.Share{Limit: &idraftv1.Share_Count{Count: 1}},
		})
		return err
	})
	must.Succeed(t, acquire("more"))
	wantStatus(t, acquire("more"), codes.ResourceExhausted, "share of 1 workers")
}
