package e2e

import (
	"testing"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestUpgradeBeforeANameIsReused(t *testing.T) {
	t.Parallel()
	c := buildRelease(t, releases(t)[0]).startCluster(t)
	c.cli("sequence", "create", "slip").succeeds()
	c.nodes[0].rollTo(binary())
	c.nodes[1].rollTo(binary())
	c.cli("member", "transfer-leader", "n1").succeeds()
	c.cli("sequence", "delete", "slip", "--yes").succeeds()
	c.cli("sequence", "create", "slip", "--start", "500").fails("has not yet been seen on n3")

	c.nodes[2].rollTo(binary())
	c.wantCommandVersion(1)
	must.Eventually(t, "the name to be reused", func() error {
		_, err := c.nodes[0].admin().CreateSequence(t.Context(), &idraftv1.CreateSequenceRequest{
			Definition: &idraftv1.Definition{Name: "slip", Start: new(int64(500))}, RequestId: "one",
		})
		return err
	})
	wantText(t, c.cli("next", "slip").succeeds(), "500")
	c.awaitSameState()
}
